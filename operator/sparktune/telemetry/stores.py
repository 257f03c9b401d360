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
        self._probing = threading.Lock()
        self._unanswered_since = math.inf

    def submit(self, read: Callable[..., T], *arguments: object) -> Future[T]:
        return self._readers.submit(read, *arguments)

    def is_silent(self, folder: Folder) -> bool:
        """A long read may be a large log. Only a small question that gets no answer shows that the store is silent."""
        if self._probing.acquire(blocking=False):
            threading.Thread(target=self._probe, args=[folder.url], name="event-log-probe", daemon=True).start()
        return time.monotonic() - self._unanswered_since > LIMITS.store_silence_seconds

    def _probe(self, url: str) -> None:
        """Asks until the store answers in time. An error is an answer too, and the readers will report it."""
        with suppress(Exception):
            store, path = fsspec.url_to_fs(url, use_listings_cache=False)
            asked, self._unanswered_since = -math.inf, time.monotonic()
            while time.monotonic() - asked > LIMITS.store_silence_seconds:
                asked = time.monotonic()
                with suppress(Exception):
                    store.exists(path)
        self._unanswered_since = math.inf
        self._probing.release()


class Stores:
    def __init__(self) -> None:
        self._stores: dict[tuple[str, str], Store] = {}

    def of(self, folder: Folder) -> Store:
        """A bucket or a host is a store, and so is the operator's volume."""
        return self._stores.setdefault(urlsplit(folder.url)[:2], Store())
