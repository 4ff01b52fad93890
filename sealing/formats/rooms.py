"""What an evaluator and a worker say to each other in a LiveKit room."""

from enum import StrEnum

from sealing.formats.records import Record


class Topic(StrEnum):
    # Reliable data packets, sent by the server's API.
    EVIDENCE = "worlddoor.evidence"
    REFUSAL = "worlddoor.refusal"
    # Text streams, between the two participants.
    MESSAGE = "lk.chat"
    ANSWER = "worlddoor.answer"


class Answer(Record):
    """All that the agent said in one turn, whose end LiveKit does not mark. An empty one says that it has joined."""

    content: str = ""
    error: str | None = None
    """Why the agent failed."""
