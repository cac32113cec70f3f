"""An event loop for `async def` functions. The standard one needs a socket pair, and this needs only the clock."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any


class _Sleeper:
    def select(self, timeout: float | None) -> list[object]:
        if timeout is None:
            raise RuntimeError("the function awaits something that nothing will finish")
        time.sleep(timeout)
        return []


class _Loop(asyncio.BaseEventLoop):
    _selector = _Sleeper()

    def _process_events(self, events: list[object]) -> None:
        pass

    def _write_to_self(self) -> None:
        pass


def run(coroutine: Coroutine[Any, Any, Any]) -> Any:
    loop = _Loop()
    try:
        return loop.run_until_complete(coroutine)
    finally:
        leftovers = asyncio.all_tasks(loop)
        for task in leftovers:
            task.cancel()
        if leftovers:
            loop.run_until_complete(asyncio.wait(leftovers))
        loop.close()
