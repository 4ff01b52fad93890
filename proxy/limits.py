"""The sidecar's limits. Each can be set by `WORLDDOOR_` and its name in capitals."""

import os
from typing import Annotated, Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from sealing.errors import InputError

# What the HTTP parser can hold. Past the second, the rest of a head is not read.
LONGEST_TARGET = 65_000
LARGEST_HEAD = 1024 * 1024


class Limits(BaseModel, frozen=True, allow_inf_nan=False):
    max_body_bytes: PositiveInt = 16 * 1024 * 1024
    max_target_bytes: Annotated[PositiveInt, Field(le=LONGEST_TARGET)] = 16 * 1024
    max_header_bytes: Annotated[PositiveInt, Field(le=LARGEST_HEAD // 2)] = 64 * 1024
    log_body_bytes: PositiveInt = 64 * 1024
    request_seconds: PositiveFloat = 30  # for a whole request to arrive
    world_seconds: PositiveFloat = 60  # for the world to begin its answer, and between two parts of it
    max_calls: PositiveInt = 2048  # in flight in one process
    max_held_bytes: PositiveInt = 512 * 1024 * 1024  # of request bodies in one process

    @classmethod
    def from_environment(cls) -> Self:
        given = {name: text for name in cls.model_fields if (text := os.environ.get(_variable(name)))}
        try:
            return cls.model_validate(given)
        except ValidationError as invalid:
            raise InputError(*(f"{_variable(error['loc'][0])}: {error['msg']}" for error in invalid.errors())) from None


def _variable(name: object) -> str:
    return f"WORLDDOOR_{name}".upper()
