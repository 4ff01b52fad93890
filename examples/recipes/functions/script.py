"""What the scripted models do: for each message, call one tool, and then repeat the result that they were shown."""

INSTRUCTIONS = "Look an order up and ask the user before you refund it. If a tool fails, quote its error."
ARGUMENTS = {"order_id": "1043"}


def tool_for(message: str) -> str:
    return {"Yes": "issue_refund", "Del": "delete_order"}.get(message[:3], "get_order")
