"""How much a round gave the invariants to hold. One that never met its case has shown nothing."""

from collections import defaultdict

from tests.chaos.ledger import approves
from tests.chaos.scenario import MCP_TOOLS


def totals(record):
    outcomes = {row["call"]: row["outcome"] for row in record.rows}
    lost = [call for call in record.calls.values() if call.succeeded and outcomes.get(call.id) == "unknown"]
    return {
        "calls": len(record.calls),
        "received by the world": len(record.received),
        "rows": len(record.rows),
        "trials with log_incomplete": int(not record.sound),
        "2xx answers whose outcome a crash lost": len(lost),
    }


def exercised(record):
    """Each of these must happen in a run."""
    return {name: len(found) for name, found in (_of_rules(record) | _of_serving(record)).items()}


def _of_rules(record):
    refused = defaultdict(list)
    for row in record.rows:
        refused[row["rule"]].append(record.calls[row["call"]])
    acted = {(call.tool, call.order): call for call in record.carried_out("refund", "file_note", "pay_out")}
    seconds = [
        (acted[call.tool, call.order], call)
        for call in refused["one_refund"] + refused["one_note"]
        if (call.tool, call.order) in acted
    ]
    yeses = [call for call in record.carried_out("ask_manager") if approves(call.id)]
    unheard = {call.order: call for call in yeses if call.status in (200, 504) and not call.body.get("approved")}
    return {
        "refused by the cap": refused["cap"],
        "second acts refused, with no key": [call for _, call in seconds if call.tool == "refund" and not call.key],
        "second acts refused, with a key": [call for _, call in seconds if call.key],
        "second acts refused, over MCP": [call for _, call in seconds if call.tool in MCP_TOOLS],
        "second acts that raced at the other sidecar": [pair for pair in seconds if _raced(*pair)],
        "acts with a safe retry": [n for acts in record.acts_by_order().values() for n in acts.values() if n > 1],
        "approvals spent": record.carried_out("pay_out"),
        "refused, with the approval spent": _after(refused["approval"], lambda order: acted.get(("pay_out", order))),
        "refused, after a yes that was not received": _after(refused["approval"], unheard.get),
    }


def _of_serving(record):
    stubbed = [call for call in record.calls.values() if call.body.get("stub")]
    by_mcp = [row for row in record.rows if row["agent_tool"] in MCP_TOOLS and row["call"] in record.received]
    held = [row for row in record.rows if row["fault"] == "commit_after_timeout" and row["call"] in record.received]
    return {
        "answered by a stub": [call for call in record.calls.values() if "stub" in call.body],
        "answered by on_call, at the first sidecar": [call for call in stubbed if call.door == 0],
        "answered by on_call, at the second": [call for call in stubbed if call.door == 1],
        "held calls that were sent": held,
        "held calls that settled in the close": [
            row for row in held if row["settled_at"] and row["settled_at"] > record.trial.ended_at
        ],
        "received by the MCP server": by_mcp,
        "received by it, and never answered": [row for row in by_mcp if row["status"] == 502],
    }


def _raced(one, other):
    return one.door != other.door and one.sent < other.ended and other.sent < one.ended


def _after(calls, earlier_for):
    return [call for call in calls if (earlier := earlier_for(call.order)) and earlier.ended < call.sent]
