"""The fixture `worlddoor_trial`. Nothing is imported or started until a test asks for it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import pytest

import worlddoor


@pytest.fixture
def worlddoor_trial(tmp_path: Path) -> "Callable[..., AbstractContextManager[worlddoor.LiveTrial]]":
    """`worlddoor.trial`, with its bundles kept in the test's temporary folder."""
    return partial(worlddoor.trial, out=tmp_path / "worlddoor")
