"""Errors, by whose fault they are. Each message is written for a person, and names the cause."""


class WorlddoorError(Exception):
    """The base of every error that worlddoor raises on purpose."""


class InputError(WorlddoorError):
    """A file, a flag or a setting is wrong. Holds one line for each problem."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class BrokenSealError(InputError):
    """A seal's files are not the ones that were sealed."""


class UnavailableError(WorlddoorError):
    """Something that the harness needs is not working: the database, the sidecar or the world."""


class EvidenceError(WorlddoorError):
    """Evidence or an attempt could not be made, or does not verify."""
