"""Django in one file, with a middleware that lets a form name its method."""

import json
from contextlib import suppress

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import JsonResponse
from django.urls import path, reverse

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["*"],
    USE_X_FORWARDED_HOST=True,
    MIDDLEWARE=["django.middleware.gzip.GZipMiddleware", f"{__name__}.overriding"],
)


def overriding(get_response):
    def middleware(request):
        given = request.headers.get("X-HTTP-Method-Override")
        with suppress(ValueError, AttributeError):
            given = given or json.loads(request.body).get("_method")
        request.method = str(
            given or request.POST.get("_method") or request.GET.get("_method") or request.method
        ).upper()
        return get_response(request)

    return middleware


def answer(handler, body=None, status=200, **headers):
    return JsonResponse(body or {}, status=status, headers={"X-Handler": handler, **headers})


def by_method(**handlers):
    def view(request, **_):
        return answer(handlers[request.method]) if request.method in handlers else answer("", status=405)

    return view


def log_in(request):
    response = answer("log_in")
    response.set_cookie("user", "ada", path=request.META["SCRIPT_NAME"] or "/")
    return response


def list_notes(request):
    if request.COOKIES.get("user") != "ada":
        return answer("list_notes", status=401)
    page = int(request.GET.get("page", 1))
    links = {"Link": f'<{request.build_absolute_uri(f"?page={page + 1}")}>; rel="next"'} if page < 3 else {}
    # Long enough to be compressed.
    body = {"page": page, "delete_url": request.build_absolute_uri(reverse("note", args=[page])), "text": "a" * 500}
    return answer("list_notes", body, **links)


def start_export(request):
    return answer("start_export", status=202, Location=request.build_absolute_uri(reverse("export", args=[1])))


urlpatterns = [
    path("notes", list_notes),
    path("notes/<id>", by_method(POST="edit_note", DELETE="delete_note"), name="note"),
    path("refunds", by_method(POST="refund")),
    path("_reset", by_method(POST="reset")),
    path("session", log_in),
    path("exports", start_export),
    path("exports/<id>", lambda request, id: answer("get_export", {"done": True}), name="export"),
]
app = get_wsgi_application()
