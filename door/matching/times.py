"""Dates and times in text (RFC 3339), compared by the moment that they mean."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Self

from door.matching.truth import Truth

PATTERN = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)"
    r"(?:[t ](?P<time>\d\d:\d\d(?::\d\d)?)(?P<fraction>\.\d{1,12})?(?P<zone>z|[+-]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE | re.ASCII,
)
_HOUR = 3600
_ZONE_STEP, _WIDEST_ZONE = _HOUR // 4, 14 * _HOUR


@dataclass(frozen=True, slots=True)
class Time:
    date: str
    seconds: Decimal  # since 1970. With no zone, as if in UTC
    has_time: bool
    has_zone: bool

    @classmethod
    def parse(cls, value: object) -> Self | None:
        if not isinstance(value, str) or not (found := PATTERN.fullmatch(value)):
            return None
        try:
            moment = datetime.fromisoformat(f"{found['date']}T{found['time'] or '00:00'}{found['zone'] or ''}".upper())
        except ValueError:
            return None
        seconds = int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) + Decimal(found["fraction"] or 0)
        return cls(found["date"], seconds, bool(found["time"]), bool(found["zone"]))

    def equals(self, other: "Time") -> Truth:
        """Where one leaves out the time or the zone, the world supplies it."""
        if self.has_time != other.has_time:
            day, moment = sorted((self, other), key=lambda time: time.has_time)
            return Truth.of(False, maybe=self.date == other.date or 0 <= moment.seconds - day.seconds < 24 * _HOUR)
        apart = abs(self.seconds - other.seconds)
        if self.has_zone != other.has_zone:
            return Truth.of(False, maybe=apart <= _WIDEST_ZONE and not apart % _ZONE_STEP)
        return Truth.of(not apart)

    @property
    def dates(self) -> set[str]:
        """As written, and in UTC."""
        with suppress(ValueError, OverflowError):
            return {self.date, datetime.fromtimestamp(int(self.seconds), UTC).date().isoformat()}
        return {self.date}

    @property
    def in_any_zone(self) -> list[Decimal]:
        """The moments that a time with no zone may be."""
        return [self.seconds + offset for offset in range(-_WIDEST_ZONE, _WIDEST_ZONE + 1, _ZONE_STEP)]

    @property
    def timestamps(self) -> tuple[Decimal, Decimal]:
        """In seconds and in milliseconds."""
        return self.seconds, self.seconds * 1000
