"""Makes an exact number of calls. As an agent: `python -m benchmarks.caller CALLS`."""

import asyncio
import os
import sys

import aiohttp


async def call(url: str, calls: int, at_once: int) -> None:
    async def lane(turns: range) -> None:
        for _ in turns:
            async with session.get(url) as answer:
                await answer.read()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), raise_for_status=True) as session:
        await asyncio.gather(*(lane(range(first, calls, at_once)) for first in range(at_once)))


if __name__ == "__main__":
    asyncio.run(call(os.environ["REFUND_API_URL"] + "/orders/1043", int(sys.argv[1]), 32))
