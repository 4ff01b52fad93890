"""The shop on Flask. The query wins over the body, and the first of a repeated name."""

from functools import partial

from flask import Flask, request

from tests.soundness.worlds.shop import ROUTES, Shop, rows_of

app, shop = Flask(__name__), Shop(exact_ids=False)


def serve(tool, alias, **path):
    given = request.get_json() if request.is_json else request.form.to_dict()
    if "batch" in request.files:
        given = rows_of(request.files["batch"].read())
    if isinstance(given, dict):
        given |= request.args.to_dict()
    status, headers, answer = shop.serve(tool, alias, request.headers, path, given)
    return answer or "", status, headers


for method, route, tool, alias in ROUTES:
    rule = route.replace("{", "<").replace("}", ">")
    app.add_url_rule(rule, f"{method} {route}", partial(serve, tool, alias), methods=[method])
app.add_url_rule("/_reset", view_func=shop.reset, methods=["POST"])
app.add_url_rule("/_state", view_func=shop.state)
app.add_url_rule("/_ledger", "ledger", lambda: shop.ledger(request.args["call"]))
