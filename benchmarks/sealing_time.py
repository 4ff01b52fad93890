"""How the time to seal a contract grows with its routes."""

import json
from functools import partial
from itertools import product
from uuid import uuid4

from benchmarks.figures import interleaved, ratio, spread, table, target
from benchmarks.rig import Rig
from benchmarks.start_up import seconds
from tests.harness.commands import WORLDDOOR

FEW, MANY = 2000, 8000
SHAPES = ("/v1/things{n}/{{id}}", "/v1/{{id}}:verb{n}x", "/v1/kind{n}-{{id}}")


def growth(rig: Rig) -> None:
    """What the routes add is counted from the same command with one route."""
    counts = (1, FEW, MANY)
    taken = interleaved({cell: partial(_seconds, rig, *cell) for cell in product(SHAPES, counts)}, rounds=5)
    table(
        ["seconds to seal routes like", *(f"{count:,}" for count in counts)],
        ([shape.format(n="N"), *(spread(taken[shape, count], 2) for count in counts)] for shape in SHAPES),
    )
    for shape in SHAPES:
        few, many = ([a - b for a, b in zip(taken[shape, n], taken[shape, 1], strict=True)] for n in (FEW, MANY))
        each = ratio(many, few) * FEW / MANY
        target(f"{shape.format(n='N')}: time for each of {MANY:,} routes, times that for {FEW:,}", each, under=1.5)


def _seconds(rig: Rig, shape: str, count: int) -> float:
    tools = {f"tool{n}": {"route": f"POST {shape.format(n=n)}"} for n in range(count)}
    workers = {"all": {"address_env": "ALL_URL", "tools": ["tool*"]}}
    document = {"name": "many", "tools": tools, "workers": workers, "hooks": {"snapshot": "GET /v1/state"}}
    (rig.folder / "many.json").write_text(json.dumps(document))
    return seconds([*WORLDDOOR, "seal", "many.json", "--output", f"seal-{uuid4()}"], rig.folder)
