"""Lists and then watches just the objects that someone has asked for. The API server does the selecting."""

import logging
import threading
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass

import urllib3

from sparktune.kube.cache import Cache
from sparktune.kube.client import FROM_SERVER_CACHE, ApiError, Cluster, Kind, Watch
from sparktune.spark.documents import Json

log = logging.getLogger(__name__)

_MAX_BACKOFF_SECONDS = 3
_MAX_ABSENT_SECONDS = 30
"""A kind whose CRD is not installed is asked for again this often."""

Handler = Callable[[Kind, Json, bool], None]
"""It is given each object that has changed, and whether it is gone."""


@dataclass(frozen=True)
class Selection:
    kind: Kind
    namespace: str | None
    labels: str = ""


class Informers:
    """Whoever asks for the same selection shares one informer. Events are handled one at a time."""

    def __init__(self, cluster: Cluster, cache: Cache, silence_seconds: float) -> None:
        self._cluster, self._cache, self._silence_seconds = cluster, cache, silence_seconds
        self._handle: Handler = lambda *_: None
        self._lock = threading.RLock()
        self._informers: dict[Selection, _Informer] = {}
        self._subscribers: dict[object, tuple[Set[Selection], Callable[[], object]]] = {}

    def start(self, handle: Handler) -> None:
        self._handle = handle

    def subscribe(self, subscriber: object, selections: Set[Selection], when_listed: Callable[[], object]) -> bool:
        """Returns whether all are in the cache. If not, `when_listed` is called once they are.

        The subscriber's earlier selections end only then, so that an object which is in both never leaves the cache.
        """
        with self._lock:
            for selection in selections - self._informers.keys():
                self._informers[selection] = _Informer(self, selection)
            earlier = self._subscribers.get(subscriber, (set(), None))[0]
            listed = self._are_listed(selections)
            self._subscribers[subscriber] = selections if listed else earlier | selections, when_listed
            self._stop_unused(earlier - self._subscribers[subscriber][0])
            return listed

    def unsubscribe(self, subscriber: object) -> None:
        with self._lock:
            self._stop_unused(self._subscribers.pop(subscriber, (set(), None))[0])

    def _are_listed(self, selections: Set[Selection]) -> bool:
        return all(self._informers[selection].listed for selection in selections)

    def _stop_unused(self, selections: Set[Selection]) -> None:
        for selection in selections:
            if not any(selection in used for used, _ in self._subscribers.values()):
                (informer := self._informers.pop(selection)).stop()
                for place in list(informer.held):
                    if body := self._release(informer, place):
                        self._cache.drop(selection.kind, body)

    def _release(self, informer: "_Informer", place: tuple[str, str]) -> Json | None:
        """Returns the cached object, unless another informer still has it, as after a change of its labels."""
        kind, uid = informer.selection.kind, informer.held.pop(place, None)
        body = None if self._is_held(kind, place, uid) else self._cache.get(kind, *place)
        return body if body and body["metadata"]["uid"] == uid else None

    def _is_held(self, kind: Kind, place: tuple[str, str], uid: str | None) -> bool:
        return any(each.held.get(place, "") == uid and each.selection.kind == kind for each in self._informers.values())

    def _take(self, informer: "_Informer", body: Json, gone: bool) -> None:
        kind, metadata = informer.selection.kind, body["metadata"]
        place, uid = (metadata["namespace"], metadata["name"]), metadata["uid"]
        with self._lock:
            if informer.stopped.is_set():
                return
            if informer.held.get(place, uid) != uid:
                self._take_absence(informer, place)
            if gone:
                informer.held.pop(place, None)
            else:
                informer.held[place] = uid
            if not (gone and self._is_held(kind, place, uid)):
                self._handle_safely(kind, body, gone)

    def _take_absence(self, informer: "_Informer", place: tuple[str, str]) -> None:
        if body := self._release(informer, place):
            self._handle_safely(informer.selection.kind, body, True)

    def _take_list(self, informer: "_Informer", present: Set[tuple[str, str]]) -> None:
        with self._lock:
            for place in informer.held.keys() - present:
                self._take_absence(informer, place)
            was_listed, informer.listed = informer.listed, True
            for selections, when_listed in self._subscribers.values():
                if not was_listed and informer.selection in selections and self._are_listed(selections):
                    when_listed()

    def _handle_safely(self, kind: Kind, body: Json, gone: bool) -> None:
        try:
            self._handle(kind, body, gone)
        except Exception:
            about = {"namespace": body["metadata"]["namespace"], "object": body["metadata"]["name"]}
            log.exception("a change of a %s was not handled", kind.name, extra=about)


class _Informer:
    def __init__(self, informers: Informers, selection: Selection) -> None:
        self.selection, self.listed, self.stopped = selection, False, threading.Event()
        self.held: dict[tuple[str, str], str] = {}
        """These are the UIDs of its objects, by namespace and name."""
        self._informers, self._version = informers, ""
        self._watch: Watch | None = None
        threading.Thread(target=self._run, name=f"informer-{selection.kind.plural}", daemon=True).start()

    def stop(self) -> None:
        self.stopped.set()
        if self._watch:
            self._watch.interrupt()

    def _run(self) -> None:
        failures, about = 0, {"namespace": self.selection.namespace or "", "object": self.selection.kind.plural}
        while not self.stopped.is_set():
            longest_pause = _MAX_BACKOFF_SECONDS
            try:
                self._version = self._version or self._list()
                # A watch that has gone silent is opened again where it left off.
                with suppress(urllib3.exceptions.ReadTimeoutError):
                    for event, body in self._events():
                        failures, self._version = 0, body["metadata"]["resourceVersion"]
                        if event != "BOOKMARK":
                            self._informers._take(self, body, event == "DELETED")
            except ApiError as error:
                self._version = "" if error.status in (404, 410, 504) else self._version
                # Without its CRD there are no such objects. Without the right to see them, others are still served.
                if error.status in (403, 404):
                    # Objects that were listed stay, since an API server that is starting may not know their kind yet.
                    self._informers._take_list(self, self.held.keys())
                    longest_pause = _MAX_ABSENT_SECONDS
                if error.status not in (404, 410):
                    log.warning("a watch will be opened again: %s", error, extra=about)
            except Exception as error:
                if not self.stopped.is_set():
                    log.warning("a watch will be opened again: %s", type(error).__name__, extra=about)
            failures += 1
            self.stopped.wait(min(longest_pause, 0.1 * 2 ** min(failures, 9)))

    def _list(self) -> str:
        selection, present, version = self.selection, set(), ""
        # A later list must not be older than what is known, or new objects would seem to have been deleted.
        query = {"labelSelector": selection.labels} | ({} if self.listed else FROM_SERVER_CACHE)
        for page in self._informers._cluster.pages(selection.kind, selection.namespace, **query):
            version = page.version
            for body in page.objects():
                present.add((body["metadata"]["namespace"], body["metadata"]["name"]))
                self._informers._take(self, body, False)
        self._informers._take_list(self, present)
        return version

    def _events(self) -> Iterator[tuple[str, Json]]:
        selection, informers = self.selection, self._informers
        query = {"labelSelector": selection.labels, "resourceVersion": self._version}
        self._watch = informers._cluster.watch(selection.kind, selection.namespace, informers._silence_seconds, **query)
        if self.stopped.is_set():
            self._watch.interrupt()
        return self._watch.events()
