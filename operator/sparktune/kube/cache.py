"""Holds one copy of every watched object, so that reading it costs no request.

It may be out of date. Anything that ends or launches a run is checked against the API server first.
"""

import threading
import zlib
from collections.abc import Callable, Iterable, MutableMapping
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from cachetools import TTLCache

from sparktune.kube.client import Kind
from sparktune.spark.documents import Json

_REMEMBERED_DELETIONS, _DELETION_SECONDS = 20_000, 120


class IndexKey(NamedTuple):
    """Names a set of objects, such as those of one of a policy's jobs."""

    namespace: str
    owner: str
    name: str = ""


Index = Callable[[Kind, Json], Iterable[IndexKey]]
_Address = tuple[Kind, str, str]


@dataclass(slots=True)
class _Entry:
    uid: str
    version: int
    created: str
    keys: frozenset[IndexKey]
    packed: bytes
    """As Python's dicts, an object takes twenty times as much memory."""

    @property
    def body(self) -> Json:
        body: Json = msgspec.json.decode(zlib.decompress(self.packed))
        return body


class Cache:
    def __init__(self, index: Index) -> None:
        self._index, self._lock = index, threading.RLock()
        self._entries: dict[_Address, _Entry] = {}
        self._members: dict[tuple[str, str], dict[str, set[_Address]]] = {}
        self._deleted_versions: MutableMapping[str, int] = TTLCache(_REMEMBERED_DELETIONS, _DELETION_SECONDS)

    def note(self, kind: Kind, body: Json, gone: bool = False) -> frozenset[IndexKey]:
        """Stores or removes an object, and returns the keys that this concerns. An old version concerns none."""
        metadata = body["metadata"]
        address, uid, version = _address(kind, body), metadata["uid"], int(metadata["resourceVersion"])
        if not gone and self._is_old(address, uid, version):
            return frozenset()  # The watch repeats each of the operator's own writes, so this is common.
        keys = frozenset(self._index(kind, body))
        packed = b"" if gone else zlib.compress(msgspec.json.encode(body), 1)
        with self._lock:
            known = self._entries.get(address)
            if gone:
                # A reply that was read before the deletion may still be on its way here.
                self._deleted_versions[uid] = version
                return keys | self.drop(kind, body)
            if self._is_old(address, uid, version):
                return frozenset()
            self._put(address, _Entry(uid, version, metadata["creationTimestamp"], keys, packed))
            return keys | known.keys if known else keys

    def drop(self, kind: Kind, body: Json) -> frozenset[IndexKey]:
        """Removes the object, and returns the keys that it had."""
        with self._lock:
            known = self._entries.get(address := _address(kind, body))
            if not known or known.uid != body["metadata"]["uid"]:
                return frozenset()
            self._put(address, None)
            return known.keys

    def reindex(self, namespace: str, kinds: list[Kind]) -> None:
        """Asks the index again, once it may give these objects other keys."""
        with self._lock:
            for (kind, its_namespace, name), entry in list(self._entries.items()):
                if its_namespace == namespace and kind in kinds:
                    keys = frozenset(self._index(kind, entry.body))
                    self._put(
                        (kind, namespace, name), _Entry(entry.uid, entry.version, entry.created, keys, entry.packed)
                    )

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        entry = self._entries.get((kind, namespace, name))
        return entry.body if entry else None

    def version(self, kind: Kind, namespace: str, name: str) -> int | None:
        entry = self._entries.get((kind, namespace, name))
        return entry.version if entry else None

    def all(self, key: IndexKey, *kinds: Kind, since: str = "") -> list[Json]:
        """`since` leaves out objects with an earlier creationTimestamp."""
        return [entry.body for entry in self._entries_of(key, kinds) if entry.created >= since]

    def newest(self, key: IndexKey, *kinds: Kind) -> str:
        """Returns the latest creationTimestamp among these objects, which is empty if there are none."""
        return max((entry.created for entry in self._entries_of(key, kinds)), default="")

    def names(self, namespace: str, owner: str) -> set[str]:
        """Returns the names of the owner's keys that have objects."""
        with self._lock:
            return set(self._members.get((namespace, owner), ()))

    def namespaces(self) -> set[str]:
        with self._lock:
            return {namespace for namespace, _ in self._members}

    def _is_old(self, address: _Address, uid: str, version: int) -> bool:
        with self._lock:
            known = self._entries.get(address)
            return bool(known and known.version >= version) or self._deleted_versions.get(uid, 0) > version

    def _entries_of(self, key: IndexKey, kinds: tuple[Kind, ...]) -> list[_Entry]:
        with self._lock:
            members = self._members.get(key[:2], {}).get(key.name, ())
            return [self._entries[address] for address in members if address[0] in kinds]

    def _put(self, address: _Address, entry: _Entry | None) -> None:
        old = self._entries.get(address)
        for key in old.keys if old else ():
            by_name = self._members[key[:2]]
            by_name[key.name].remove(address)
            if not by_name[key.name]:
                del by_name[key.name]
            if not by_name:
                del self._members[key[:2]]
        if entry is None:
            del self._entries[address]
            return
        self._entries[address] = entry
        for key in entry.keys:
            self._members.setdefault(key[:2], {}).setdefault(key.name, set()).add(address)


def _address(kind: Kind, body: Json) -> _Address:
    return kind, body["metadata"]["namespace"], body["metadata"]["name"]
