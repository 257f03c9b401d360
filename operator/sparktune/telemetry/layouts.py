"""Groups files into event logs by their names: single files, Spark's rolling folders and Databricks' folders."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

ROLLING_PREFIX = "eventlog_v2_"
_CODEC = r"\.(?:zstd?|lz4|lzf|snappy|gz)"
_SUFFIXES = re.compile(rf"({_CODEC}|\.inprogress|\.compact)+$")
_ROLLING_FILE = re.compile(r"(?:events_(?P<number>\d{1,9})|appstatus)_(?P<name>.+)")
_DATABRICKS_FILE = re.compile(r"eventlog(-\d{4}-\d\d-\d\d--[\d-]+)?")

Layout = Literal["single", "rolling", "databricks"]


class File(NamedTuple):
    path: str
    size: int
    """This is its size in the store."""
    archive: str | None = None
    """If the file is in a zip, this is the zip's path, and `path` continues it."""

    @property
    def is_compressed(self) -> bool:
        """Goes by the name, so it is only a guess."""
        return bool(self.archive or re.search(rf"{_CODEC}[^/]*$", self.path))


class Key(NamedTuple):
    """The files of one log have the same key."""

    layout: Layout
    path: str
    name: str
    """Spark names a log by the application's id, followed by `_` and the attempt if there is one."""


@dataclass(frozen=True)
class EventLog:
    store: AbstractFileSystem
    key: Key
    parts: tuple[File, ...]
    """They are in the order in which they were written."""
    in_progress: bool

    @property
    def path(self) -> str:
        """Names the log for a user."""
        return display(self.store, self.key.path)

    @property
    def is_local(self) -> bool:
        return isinstance(self.store, LocalFileSystem)

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def compacted(self) -> bool:
        return any(part.path.endswith(".compact") for part in self.parts)

    @property
    def lacks_parts(self) -> bool:
        numbers = [_position(part) for part in self.parts]
        return self.key.layout == "rolling" and (not numbers or numbers != list(range(1, len(numbers) + 1)))


def key_of(path: str) -> Key:
    folder, stem = posixpath.dirname(path), _stem(path)
    folder_name = posixpath.basename(folder)
    if rolling := _ROLLING_FILE.fullmatch(stem):
        if folder_name.startswith(ROLLING_PREFIX):
            return Key("rolling", folder, folder_name.removeprefix(ROLLING_PREFIX))
        return Key("rolling", f"{folder}/events_*_{rolling['name']}", rolling["name"])
    if _DATABRICKS_FILE.fullmatch(stem):
        return Key("databricks", folder, folder_name)
    return Key("single", path, stem)


def group(store: AbstractFileSystem, files: Iterable[File]) -> Iterator[EventLog]:
    groups: defaultdict[Key, list[File]] = defaultdict(list)
    for file in sorted(files):
        groups[key_of(file.path)].append(file)
    for key, members in groups.items():
        in_progress = any(file.path.endswith(".inprogress") for file in members)
        if key.layout != "single":
            # A part that was unpacked beside its original counts once.
            by_position = {_position(file): file for file in members if not _stem(file.path).startswith("appstatus_")}
            members = [by_position[position] for position in sorted(by_position)]
        yield EventLog(store, key, tuple(members), in_progress)


def is_hidden(relative_path: str) -> bool:
    """Tells whether Hadoop would hide the file, or it is only a checksum or an object store's mark of a folder."""
    return bool(re.search(r"(^|/)[._]|(\.crc|_\$folder\$|/)$", relative_path))


def display(store: AbstractFileSystem, path: str) -> str:
    return path if "file" in store.protocol else without_credentials(store.unstrip_protocol(path))


def without_credentials(url: str) -> str:
    """Removes a URL's user, password and query. In Azure's URLs the part before `@` is a container, and stays."""
    url = re.sub(r"(?<=://)[^/]*:.*@", "", url)
    url = url if url.startswith(("abfs", "wasb")) else re.sub(r"(?<=://)[^/]*@", "", url)
    return re.sub(r"\?[^/]*=.*", "", url)


def _stem(path: str) -> str:
    return _SUFFIXES.sub("", posixpath.basename(path))


def _position(part: File) -> float:
    """Returns a rolling part's number, or a Databricks part's time. Databricks' latest part has no time."""
    stem = _stem(part.path)
    digits = rolling["number"] if (rolling := _ROLLING_FILE.fullmatch(stem)) else re.sub(r"\D", "", stem)
    return float(digits or "inf")
