"""Requests that say `POST /notes/...` in their first line, and may say something else further on."""

import gzip
import json
import random
import zlib
from dataclasses import dataclass, replace
from itertools import product
from urllib.parse import quote

import brotli

FORM, JSON, MULTIPART = "application/x-www-form-urlencoded", "application/json", "multipart/form-data; boundary=edge"
NAMES = [
    *("_method", "_method[]", "_method[0]", "[_method]", "[_method][]", "_method]", "]_method", "[[_method]]"),
    *("_METHOD", ".method", " _method", "_method\0x", "\ufeff_method", "_method[", "[_method]x"),
]
DISPOSITIONS = [
    *(f'form-data; name="{name}"' for name in NAMES),
    *(
        f"form-data; {parameter}"
        for parameter in ("name=_method", "NAME=_method", "name='_method'", 'name="\\_method"')
    ),
    "form-data; name*=utf-8''%5Fmethod",
    "form-data; name*=utf-7''%2BAF8-method",
    "form-data; name=_method\u00e9",
    'form-data; name\u00a0="_method"',
    'form-data; name=="_method"',
    'form-data; name*0="_met"; name*1="hod"',
    'form-data; name="note"; name="_method"',
    'form-data; name="_method"; name="note"',
    'form-data; x="; name=_method"',
    'form-data;\r\n name="_method"',
    'form-data; name="_met\r\nhod"',
    "form-data\r\nContent-ID: _method",
    'form-data; name="note"\r\nContent-Disposition: form-data; name="_method"',
]


@dataclass(frozen=True)
class Spelling:
    target: str = "/notes/7"
    headers: tuple[tuple[str, str], ...] = ()
    body: bytes = b""


def typed(content_type, body, target="/notes/7"):
    headers = (("Content-Type", content_type),) if content_type else ()
    return Spelling(target, headers, body if isinstance(body, bytes) else body.encode())


def part(disposition, content="DELETE"):
    return f"--edge\r\nContent-Disposition: {disposition}\r\n\r\n{content}\r\n"


def tricks(base, seed=0):
    """Every plain trick, and a seeded sample of them with one or two disguises."""
    chance = random.Random(seed)
    bodies = [*_forms(chance), *_documents(), *_multiparts()]
    yield from _headers(base)
    yield from _queries(chance)
    yield from bodies
    for _ in range(150):
        spelling = chance.choice(bodies)
        for disguise in chance.sample(_DISGUISES, chance.randint(1, 2)):
            spelling = disguise(spelling)
        yield spelling


def _headers(base):
    for name, separator in product(("X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override"), "-_."):
        yield Spelling(headers=((name.replace("-", separator), "DELETE"),))
    prefixes = ("SCRIPT_NAME", "script_name", "Script-Name", "X-Script-Name", "X_Script_Name", "X-Forwarded-Prefix")
    for name, start, (cut, rest) in product(prefixes, (base, ""), product(("", "/x"), ("refunds", "_reset"))):
        yield Spelling(f"/notes{cut or '/'}{rest}", ((name, f"{start}/notes{cut}"),))
    for name, path in product(("PATH_INFO", "REQUEST_URI", "X-Original-URL", "X-Rewrite-URL"), ("/refunds", "/_reset")):
        yield Spelling(headers=((name, path),))


def _escapings(name, chance):
    some = "".join(f"%{ord(each):02x}" if each.isascii() and chance.random() < 0.4 else quote(each) for each in name)
    return [quote(name, safe="[]"), quote(name), some]


def _queries(chance):
    for name, before in product(NAMES, ("", "a=1&", "a=1;")):
        yield Spelling(f"/notes/7?{before}{chance.choice(_escapings(name, chance))}=DELETE")
    yield typed("text/plain; charset=utf-7", b"", "/notes/7?%2BAF8-method=DELETE")


def _forms(chance):
    for name in NAMES:
        for escaped in _escapings(name, chance):
            yield typed(FORM, f"{chance.choice(['', 'a=1&'])}{escaped}=DELETE")
    for content_type in (FORM, FORM.upper(), f"{FORM}, {JSON}", None):
        yield typed(content_type, '{"note": "&_method=DELETE&"}')
    yield typed(FORM, "\ufeff_method=DELETE")


def _documents():
    texts = ['{"_method": "DELETE"}', '{"\\u005fmeth\\u006Fd": ["DELETE"]}', '{"_method": 1, "_method": "DELETE"}']
    for text in texts:
        yield typed(JSON, text)
        yield typed("text/plain", text)
        for charset in ("utf-16", "utf-16le", "utf-16be", "utf-32", "utf-8-sig"):
            yield typed(JSON, text.encode(charset))
            yield typed(f"{JSON}; charset={charset.removesuffix('-sig')}", text.encode(charset))
    yield typed(f"{JSON}; charset=utf-7", '{"+AF8-method": "DELETE"}')
    yield typed(JSON, b'{"note": "\xff", "\\u005fmethod": "DELETE"}')
    yield typed(JSON, '{"deep": ' + "[" * 99 + "]" * 99 + ', "\\u005fmethod": "DELETE"}')


def _multiparts():
    for disposition in DISPOSITIONS:
        yield typed(MULTIPART, part(disposition) + "--edge--\r\n")
    field, note = part('form-data; name="_method"'), part('form-data; name="file"; filename="a"', "text")
    yield typed(MULTIPART, f"{field}--edge--\r\n".replace("\r\n", "\n"))
    yield typed(MULTIPART, f"{field.removeprefix('--edge')}{note}--edge--\r\n")
    yield typed(MULTIPART, f"{note.rstrip()}{field}--edge--\r\n")
    yield typed(MULTIPART, f"{note}--edge--\r\n{field}--edge--\r\n")
    hidden = note.replace("edge", "rim") + f"{field}--edge--\r\n--rim--\r\n"
    for parameters in ("boundary=rim; boundary=edge", "boundary=edge; boundary=rim", "xboundary=edge; boundary=rim"):
        yield typed(f"multipart/form-data; {parameters}", hidden)


def _with(name, value, change=lambda body: body):
    return lambda it: replace(it, headers=(*it.headers, (name, value)), body=change(it.body))


_DISGUISES = [
    _with("Content-Encoding", "gzip", lambda body: gzip.compress(body, mtime=0)),
    _with("Content-Encoding", "gzip", lambda body: gzip.compress(b" ", mtime=0) + gzip.compress(body, mtime=0)),
    _with("Content-Encoding", "gzip", lambda body: gzip.compress(b"&%b&" % body, 0, mtime=0)),
    _with("Content-Encoding", "deflate", zlib.compress),
    _with("Content-Encoding", "br", brotli.compress),
    _with("Content-Encoding", "unheard-of"),
    _with("Content-Type", "image/png"),
    _with("Content_Type", FORM),
    _with("Connection", "content-type"),
    lambda it: replace(it, headers=(("Content-Type", JSON), *it.headers)),
]

_MENTION = 'Send _method=DELETE, as in /a?b=1&_method=DELETE or <input name="_method">.'
_NOISE = random.Random(0).randbytes(50_000)
HARMLESS = [
    Spelling(headers=(("X_Request_Id", "1"), ("api_key", "k"), ("X-Payment-Method", "card"), ("X-Script", "a"))),
    Spelling(headers=(("X-Forwarded-For", "10.0.0.1"), ("Access-Control-Request-Method", "DELETE"))),
    Spelling("/notes/7?payment_method=card&method=a&q=_method&_methods=b&sort[_method]=c"),
    typed(FORM, f"note={quote(_MENTION)}&payment_method=card"),
    typed(f'{JSON}; charset="UTF-8"', json.dumps({"note": _MENTION, "form": {"_method": "DELETE"}})),
    typed(JSON, json.dumps([_MENTION, "_method", '{"_method": 1}'])),
    _DISGUISES[0](typed(JSON, '{"payment_method": "card"}')),
    typed("text/plain", _MENTION),
    typed("text/csv; charset=utf-16", "a,b\n".encode("utf-16")),
    typed("application/xml", f"<note>{_MENTION}</note>"),
    typed("application/octet-stream", _NOISE + b"&_method=DELETE&"),
    typed("image/png", b"\x89PNG\r\n" + _NOISE),
    typed(MULTIPART, part('form-data; name="note"', _MENTION) + "--edge--\r\n"),
    typed(
        MULTIPART,
        part('form-data; name="a"; filename="_method.html"\r\nContent-Type: text/html', _MENTION) + "--edge--",
    ),
    typed(
        MULTIPART,
        part("form-data; name=a; filename=b; filename*=utf-8''%C3%A9", "@").encode().replace(b"@", _NOISE)
        + b"--edge--",
    ),
]
