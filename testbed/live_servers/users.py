"""A closed loop of users: each asks for a page on a kept-alive connection, thinks, and asks again."""

import asyncio
import random
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Histogram

TIMEOUT_SECONDS = 4
REGISTRY = CollectorRegistry()
_LATENCY = Histogram(
    "http_request_duration_seconds", "", ["site"], registry=REGISTRY, buckets=(0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3)
)


@dataclass(frozen=True)
class Demand:
    users: int
    think_seconds: float
    wait_ms: int
    """How long a page waits for its database."""


class Users:
    def __init__(self, name: str, port: int, demand: Callable[[float], Demand], max_users: int, start: float) -> None:
        """`demand` is called with the seconds since `start`."""
        self._port, self._demand, self._max_users, self._start = port, demand, max_users, start
        self._histogram = _LATENCY.labels(name)
        self.requests: list[tuple[float, float]] = []
        """The end time and duration of each request. A failed request counts as taking the whole timeout."""

    async def run(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._start + seconds - time.monotonic()), asyncio.TaskGroup() as group:
                for number in range(self._max_users):
                    group.create_task(self._user(number))

    async def _user(self, number: int) -> None:
        rng, connection = random.Random(number), []
        try:
            while True:
                await asyncio.sleep(rng.expovariate(1 / self._now().think_seconds))
                if number >= (demand := self._now()).users:
                    continue
                began = time.monotonic()
                try:
                    async with asyncio.timeout(TIMEOUT_SECONDS):
                        await self._fetch(connection, demand.wait_ms)
                    seconds = time.monotonic() - began
                except (OSError, EOFError):
                    seconds = TIMEOUT_SECONDS
                    _close(connection)
                self._histogram.observe(seconds)
                self.requests.append((time.monotonic() - self._start, seconds))
        finally:
            _close(connection)

    def _now(self) -> Demand:
        return self._demand(time.monotonic() - self._start)

    async def _fetch(self, connection: list, wait_ms: int) -> None:
        """Like a browser, it retries on a new connection if the server has closed the kept-alive one."""
        if connection:
            with suppress(ConnectionError, asyncio.IncompleteReadError):
                return await _get(*connection, wait_ms)
            _close(connection)
        connection += await asyncio.open_connection("127.0.0.1", self._port)
        return await _get(*connection, wait_ms)


async def _get(reader, writer, wait_ms: int) -> None:
    if reader.at_eof():
        raise ConnectionResetError
    writer.write(f"GET /page.php?wait={wait_ms} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    head = await reader.readuntil(b"\r\n\r\n")
    if not head.startswith(b"HTTP/1.1 200"):
        raise OSError("an error page")
    if length := re.search(rb"content-length: (\d+)", head, re.I):
        await reader.readexactly(int(length[1]))
    else:
        await reader.readuntil(b"\r\n0\r\n\r\n")


def _close(connection: list) -> None:
    if connection:
        connection[1].close()
        connection.clear()
