"""An event loop for `async def` functions. The standard one needs sockets; this waits for the clock and for HTTP."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._guest.exchange import Exchange


class _Selector:
    def __init__(self) -> None:
        self.waiting: dict[asyncio.Future[None], Exchange] = {}

    def select(self, timeout: float | None) -> list[asyncio.Future[None]]:
        self.waiting = {future: exchange for future, exchange in self.waiting.items() if not future.done()}
        if self.waiting:
            # Only a component has this module, and only there can anything be waiting.
            from ._guest.exchange import ready

            futures = list(self.waiting)
            return [futures[index] for index in ready(list(self.waiting.values()), timeout)]
        if timeout is None:
            raise RuntimeError("the function awaits something that nothing will finish")
        time.sleep(timeout)
        return []


class Loop(asyncio.BaseEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self._selector = _Selector()

    def until_ready(self, exchange: Exchange) -> asyncio.Future[None]:
        """Resolves when the exchange can take its next step."""
        future = self.create_future()
        self._selector.waiting[future] = exchange
        return future

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        """There are no threads, so the function runs at once, and other tasks wait for it."""
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def _process_events(self, events: list[asyncio.Future[None]]) -> None:
        for future in events:
            future.set_result(None)

    def _write_to_self(self) -> None:
        pass


def run(coroutine: Coroutine[Any, Any, Any]) -> Any:
    loop = Loop()
    try:
        return loop.run_until_complete(coroutine)
    finally:
        leftovers = asyncio.all_tasks(loop)
        for task in leftovers:
            task.cancel()
        if leftovers:
            loop.run_until_complete(asyncio.wait(leftovers))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
