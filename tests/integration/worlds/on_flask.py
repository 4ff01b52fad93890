"""Flask, with the kinds of middleware that apps add for a proxy, and for HTML forms."""

import io

from flask import Flask, request, url_for
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.wrappers import Request

app = Flask(__name__)


def overriding(inner):
    def application(environ, start_response):
        seen = Request(environ)
        environ["wsgi.input"] = io.BytesIO(seen.get_data())
        document = seen.get_json(force=True, silent=True)
        given = seen.values.get("_method") or (isinstance(document, dict) and document.get("_method"))
        if method := seen.headers.get("X-HTTP-Method-Override") or given:
            environ["REQUEST_METHOD"] = str(method).upper()
        prefix = environ.get("HTTP_X_SCRIPT_NAME", "")
        environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix(prefix)
        return inner(environ, start_response)

    return application


app.wsgi_app = ProxyFix(overriding(app.wsgi_app), x_host=1, x_port=1, x_prefix=1)


@app.after_request
def name_the_handler(response):
    response.headers["X-Handler"] = request.endpoint or ""
    return response


for line in (
    "POST /notes/<id> edit_note",
    "DELETE /notes/<id> delete_note",
    "POST /refunds refund",
    "POST /_reset reset",
):
    method, rule, name = line.split()
    app.add_url_rule(rule, name, lambda **_: {}, methods=[method])


@app.post("/session")
def log_in():
    response = app.make_response({})
    response.set_cookie("user", "ada", path=request.script_root or "/")
    return response


@app.get("/notes")
def list_notes():
    if request.cookies.get("user") != "ada":
        return {}, 401
    page = request.args.get("page", 1, int)
    links = {"Link": f'<{url_for("list_notes", page=page + 1, _external=True)}>; rel="next"'} if page < 3 else {}
    return {"page": page, "delete_url": url_for("delete_note", id=page, _external=True)}, links


@app.post("/exports")
def start_export():
    return {}, 202, {"Location": url_for("get_export", id=1, _external=True)}


@app.get("/exports/<id>")
def get_export(id):
    return {"done": True}
