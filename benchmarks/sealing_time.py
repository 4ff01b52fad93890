"""How the time to seal a contract grows with its routes."""

import time
from functools import partial
from itertools import product

from benchmarks.figures import interleaved, ratio, spread, table, target
from benchmarks.rig import Rig
from sealing.config import contract as contracts
from sealing.config.seal import Seal

FEW, MANY = 500, 4000
SHAPES = ("/v1/things{n}/{{id}}", "/v1/{{id}}:verb{n}x", "/v1/kind{n}-{{id}}")


def growth(_: Rig) -> None:
    taken = interleaved({cell: partial(_seconds, *cell) for cell in product(SHAPES, (FEW, MANY))}, rounds=3)
    table(
        ["seconds to seal routes like", f"{FEW:,}", f"{MANY:,}"],
        ([shape.format(n="N"), *(spread(taken[shape, count], 2) for count in (FEW, MANY))] for shape in SHAPES),
    )
    for shape in SHAPES:
        each = ratio(taken[shape, MANY], taken[shape, FEW]) * FEW / MANY
        target(f"{shape.format(n='N')}: time for each of {MANY:,} routes, times that for {FEW:,}", each, under=1.5)


def _seconds(shape: str, count: int) -> float:
    tools = {f"tool{n}": {"route": f"POST {shape.format(n=n)}"} for n in range(count)}
    workers = {"all": {"address_env": "ALL_URL", "tools": ["tool*"]}}
    document = {"name": "many", "tools": tools, "workers": workers, "hooks": {"snapshot": "GET /v1/state"}}
    began = time.process_time()
    Seal.of(contracts.validate(document, "the contract")).contract.warnings()
    return time.process_time() - began
