import pytest

from door.routing.routes import Route


def test_a_route_may_be_typed_in_lower_case_with_loose_spaces():
    assert Route.parse(" get   /orders/{id} ") == Route.parse("GET /orders/{id}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("/orders", "not a method and a path"),
        ("GET orders", "not a method and a path"),
        ("FETCH /orders", "FETCH is not one of GET"),
        ("GET /orders?status=open", "no query"),
        ("GET /orders/{id", "braces"),
        ("GET /orders/{a}{b}", "fixed text between"),
        ("GET /orders/{id:int}", "has no type"),
        ("GET /orders/{}", "not a plain name"),
        ("GET /{id}/{id}", "two variables have one name"),
        ("GET /{a+}/{a}", "two variables have one name"),
        ("GET /{a+}/x/{b+}", "only one variable can have a +"),
        ("GET /{a+}.{b}", "not with a variable"),
        ("GET /{+a}", "or {name\\+}"),
        ("GET /orders//all", "an empty segment"),
    ],
)
def test_a_bad_route_is_rejected_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        Route.parse(text)


@pytest.mark.parametrize(
    ("one", "other", "tie"),
    [
        ("GET /a/{x}", "GET /a/{y}", True),
        ("GET /café", "GET /caf%C3%A9", True),
        ("GET /a/{x}.json", "GET /a/v{x}", True),
        ("GET /a/{x}.gz", "GET /a/{x}.tar.gz", True),
        ("GET /a/{x}.json", "GET /a/{x}.xml", False),
        ("GET /a/{x}", "POST /a/{x}", False),
        ("GET /a/{x}", "GET /a/b", False),
        ("GET /a", "GET /a/", False),
        ("GET /a", "GET /aa", False),
        ("GET /a/{x+}", "GET /a/{y+}", True),
        ("GET /a/v{x+}", "GET /a/{y+}.json", True),
        ("GET /{a}/{b+}", "GET /{a+}/{b}", True),
        ("GET /a/{x+}", "GET /a/{y}", False),
        ("GET /a/{x+}", "GET /a/{y+}/b", False),
    ],
)
def test_routes_tie_when_nothing_prefers_one_for_some_request(one, other, tie):
    one, other = Route.parse(one), Route.parse(other)

    assert one.ties(other) == other.ties(one) == tie
