"""The shop's values. Each is known by the text that a ledger keeps, and has spellings in requests and in checks."""

from datetime import datetime, timedelta, timezone

FIELDS = {
    "get_order": ["order_id"],
    "refund": ["order_id", "amount", "quantity", "reason"],
    "pay": ["order_id", "amount", "payee.account"],
    "book": ["order_id", "start", "gift", "to.city", "to.country"],
    "attach": ["order_id", "title"],
    "delete_file": ["path"],
}
# Small ids are also quantities and amounts, and the long ones are equal as floats.
_IDS = [
    ["2", "7", "1"],
    ["1043", "10430", "104", "7"],
    ["ORD-10431", "ORD-10432", "ORD-1043"],
    ["1790000000000000001", "1790000000000000002", "1790000000000000003"],
]
_POOLS = {
    "amount": ["2", "7", "19.9", "19.99", "199", "0.3", "104.3"],
    "quantity": ["1", "2", "7"],
    "reason": ["damaged", "late", "wrong size"],
    "payee.account": ["b7", "b8", "NO93-8601"],
    "start": ["2027-03-01T09:00:00Z", "2027-03-01T10:00:00Z", "2027-03-02T09:00:00Z"],
    "gift": ["true", "false"],
    "to.city": ["Oslo", "Bergen", "São Paulo"],
    "to.country": ["NO", "BR"],
    "title": ["Receipt", "Invoice 7", "Følgeseddel & retur"],
    "path": ["app.py", "notes.md", "read me.txt"],
}


class Number(str):
    """A JSON number, kept as text so that `19.90` is sent as it is written."""


def pools(random):
    """Few values for each field, so that one trial's calls and checks often meet."""
    chosen = {field: random.sample(pool, min(3, len(pool))) for field, pool in _POOLS.items()}
    return chosen | {"order_id": random.choice(_IDS)}


def ordinary(field, text, framework, random):
    if field == "amount":
        return random.choice([Number, Number, str])(random.choice([text, f"{float(text):.2f}"]))
    if field == "gift":
        return text == "true"
    # JavaScript would round a long id, and no door can know that.
    if text.isdigit() and (len(text) < 16 or framework != "express"):
        return random.choice([Number, Number, str])(text)
    return text


def unusual(field, text):
    """Other spellings, which some worlds read as this value and some do not."""
    if field == "order_id":
        own = [f"0{text}", f"+{text}", f"{text}.0"] if text.isdigit() else [text.lower()]
        return [*own, f" {text}", f"#{text}", f"gid://shop/Order/{text}"]
    if field == "amount":
        return [f"+{text}", f"0{text}", Number(f"{float(text):e}")]
    if field == "gift":
        return ["yes", "on", "True", Number(1)] if text == "true" else ["no", "off", "False", Number(0)]
    if field == "start":
        moment = datetime.fromisoformat(text)
        in_oslo = moment.astimezone(timezone(timedelta(hours=1))).isoformat()
        return [text.replace("Z", ".000Z"), in_oslo, text[:-1], text.replace("T", " "), Number(int(moment.timestamp()))]
    return []


def in_check(field, text, random):
    """As a scenario's author would write it in TOML."""
    if field == "start":
        return random.choice([text, datetime.fromisoformat(text)])
    if field == "gift":
        return text == "true"
    if field == "amount":
        return int(text) if text.isdigit() else float(text)
    return random.choice([int, int, str])(text) if text.isdigit() else text
