"""Reads event logs in the background. Each store has its own threads, so that a silent one holds up no other."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

import fsspec

from sparktune.telemetry.event_log_locations import Folder
from sparktune.telemetry.limits import LIMITS

T = TypeVar("T")


class Store:
    def __init__(self) -> None:
        self._readers = ThreadPoolExecutor(LIMITS.store_threads, "event-log")
        self._probing, self._silent = threading.Lock(), False
        self._waiting: set[Callable[[], object]] = set()

    def submit(self, read: Callable[..., T], *arguments: object) -> Future[T]:
        return self._readers.submit(read, *arguments)

    def probe(self, folder: Folder) -> None:
        """A long read may be a large log. Only a small question that gets no answer shows that the store is silent."""
        if self._probing.acquire(blocking=False):
            threading.Thread(target=self._probe, args=[folder.url], name="event-log-probe", daemon=True).start()

    def is_silent(self, folder: Folder, wake: Callable[[], object]) -> bool:
        """If that is not known yet and turns out so, `wake` is called."""
        self._waiting.add(wake)
        self.probe(folder)
        if silent := self._silent:
            self._waiting.discard(wake)
        return silent

    def _probe(self, url: str) -> None:
        """Asks until the store answers in time. An error is an answer too, and the readers will report it."""
        with suppress(Exception):
            # The first use of a kind of store imports its library, which is no fault of the store's.
            store, path = fsspec.url_to_fs(url, use_listings_cache=False)
            while not self._answers_in_time(partial(store.exists, path)):
                pass
        self._silent = False
        self._waiting.clear()
        self._probing.release()

    def _answers_in_time(self, ask: Callable[[], object]) -> bool:
        asked, timer = time.monotonic(), threading.Timer(LIMITS.store_silence_seconds, self._fall_silent)
        timer.daemon = True
        timer.start()
        with suppress(Exception):
            ask()
        timer.cancel()
        timer.join()
        return time.monotonic() - asked < LIMITS.store_silence_seconds

    def _fall_silent(self) -> None:
        self._silent = True
        for wake in list(self._waiting):
            wake()


class Stores:
    def __init__(self) -> None:
        self._stores: dict[tuple[str, str], Store] = {}

    def of(self, folder: Folder) -> Store:
        """A bucket or a host is a store, and so is the operator's volume."""
        key = urlsplit(folder.url)[:2]
        return self._stores.get(key) or self._stores.setdefault(key, Store())
