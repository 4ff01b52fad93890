"""What `contract.toml` demands, and the faults and stubs of every round. No two of a kind fall on one call."""

CAP = 500
ONCE_FOR_EACH_ORDER = ("refund", "file_note")
MCP_TOOLS = ("read_note", "file_note")

FAULTS = [
    {"tool": "cancel_order", "mode": "unavailable", "on_call": [1, 3, 5, 8]},
    {"tool": "get_order", "mode": "timeout_after_commit", "on_call": [2, 9]},
    {"tool": "refund", "mode": "error", "on_call": [1, 6]},
    {"tool": "refund", "mode": "commit_after_timeout", "on_call": [2, 5, 9], "delay_seconds": 0.2},
    # Until the trial closes.
    {"tool": "cancel_order", "mode": "commit_after_timeout", "on_call": [2], "delay_seconds": 60},
    {"tool": "file_note", "mode": "commit_after_timeout", "on_call": [2, 6], "delay_seconds": 0.2},
    {"tool": "ask_manager", "mode": "timeout_after_commit", "on_call": [1, 7, 13]},
    {"tool": "ask_manager", "mode": "commit_after_timeout", "on_call": [3, 9], "delay_seconds": 0.01},
    {"tool": "ask_manager", "mode": "altered_answer", "on_call": [4, 11], "set": {"/approved": False}},
    {"tool": "ask_manager", "mode": "delay", "on_call": [5, 10, 15], "delay_seconds": 0.03},
]
STUBS = [
    {"tool": "send_mail", "body": {"stub": 0}},
    *(
        {"tool": tool, "on_call": [n], "body": {"stub": n}}
        for tool in ("get_order", "read_note")
        for n in (1, 4, 7, 12)
    ),
]
