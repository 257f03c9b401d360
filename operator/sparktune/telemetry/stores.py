"""Reads event logs in the background. Each store has its own threads, so that a silent one holds up no other."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit

import fsspec

from sparktune.telemetry.event_log_locations import Folder
from sparktune.telemetry.limits import LIMITS

T = TypeVar("T")


class Store:
    def __init__(self) -> None:
        self._readers = ThreadPoolExecutor(LIMITS.store_threads, "event-log")
        self._prober = ThreadPoolExecutor(1, "event-log-probe")
        self._lock = threading.Lock()
        self._probe: tuple[float, Future[None]] | None = None

    def submit(self, read: Callable[..., T], *arguments: object) -> Future[T]:
        return self._readers.submit(read, *arguments)

    def is_silent(self, folder: Folder) -> bool:
        """A long read may be a large log. Only a small question that gets no answer shows that the store is silent."""
        with self._lock:
            if not self._probe or self._probe[1].done():
                self._probe = time.monotonic(), self._prober.submit(_look_up, folder.url)
            return time.monotonic() - self._probe[0] > LIMITS.store_silence_seconds


class Stores:
    def __init__(self) -> None:
        self._stores: dict[tuple[str, str], Store] = {}

    def of(self, folder: Folder) -> Store:
        """A bucket or a host is a store, and so is the operator's volume."""
        return self._stores.setdefault(urlsplit(folder.url)[:2], Store())


def _look_up(url: str) -> None:
    """Returns once the store has answered in time. An error is an answer too, and the readers will report it."""
    asked = -math.inf
    while time.monotonic() - asked > LIMITS.store_silence_seconds:
        asked = time.monotonic()
        with suppress(Exception):
            store, path = fsspec.url_to_fs(url, use_listings_cache=False)
            store.exists(path)
