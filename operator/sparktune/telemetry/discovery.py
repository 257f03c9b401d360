"""Finds the event logs under paths, globs and URLs that a user gives."""

import functools
import glob
import os
import posixpath
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.registry import known_implementations

from sparktune.errors import UserError
from sparktune.telemetry.errors import cause, explain
from sparktune.telemetry.layouts import EventLog, File, display, group, is_hidden, key_of, without_credentials


class Skipped(NamedTuple):
    path: str
    reason: str


def find_logs(paths: Sequence[str]) -> tuple[list[EventLog], list[Skipped]]:
    """Lists folders recursively, and opens no file but zips. A log that is reached twice is returned once."""
    listings: dict[AbstractFileSystem, _Listing] = {}
    for path in paths:
        try:
            store, root = fsspec.url_to_fs(path)
            listings.setdefault(store, _Listing(store)).add(root)
        except Exception as error:  # Each store raises its own errors.
            raise _user_error(path, error) from None
    logs = [log for listing in listings.values() for log in listing.logs()]
    return logs, sorted({skipped for listing in listings.values() for skipped in listing.skipped})


class _Listing:
    """Collects the files of one store."""

    def __init__(self, store: AbstractFileSystem) -> None:
        self._store, self._is_local = store, isinstance(store, LocalFileSystem)
        self._files: dict[str, File] = {}
        self._walked: set[str] = set()
        self._real_folder = functools.cache(os.path.realpath)
        self.skipped: list[Skipped] = []

    def add(self, root: str) -> None:
        if glob.has_magic(root) and not self._store.exists(root):
            named = posixpath.dirname(re.split(r"[*?[]", root)[0])
            if not (matches := self._store.glob(root, detail=True)):
                self._store.ls(named)  # A glob hides a store's refusal, which this raises.
                raise FileNotFoundError
            found = {path: info for path, info in matches.items() if not is_hidden(path.removeprefix(named))}
        else:
            found = {root: self._store.info(root)}
        # One part of a log stands for all of it.
        files = [path for path, info in found.items() if info["type"] != "directory"]
        keys = {key: posixpath.dirname(path) for path in files if (key := key_of(path)).layout != "single"}
        for folder in set(keys.values()):
            siblings = self._store.ls(folder, detail=True)
            found |= {info["name"]: info for info in siblings if key_of(info["name"]) in keys}
        for path, info in found.items():
            self._add(path, info)

    def logs(self) -> Iterator[EventLog]:
        seen = set()
        for log in group(self._store, self._files.values()):
            if (identity := self._real(log.parts[0].path if log.parts else log.key.path)) not in seen:
                seen.add(identity)
                yield log

    def _add(self, path: str, info: dict[str, Any]) -> None:
        try:
            info = self._store.info(path) if info.get("islink") and self._is_local else info
        except OSError as error:
            self._skip(path, f"the link cannot be followed ({cause(error)})")
            return
        if info["type"] == "directory":
            self._walk(path)
        elif info["type"] != "file":
            self._skip(path, "it is not a regular file")
        elif path.endswith(".zip"):
            self._add_archive(path)
        else:
            self._files[path] = File(path, info["size"] or 0)

    def _walk(self, folder: str) -> None:
        if (real := self._real(folder)) in self._walked:
            return
        self._walked.add(real)
        # An object store lists a whole tree at once. A local walk would pass over unreadable folders in silence.
        options = {"on_error": self._skip_folder} if self._is_local else {}
        for path, info in self._store.find(folder, detail=True, **options).items():
            if is_hidden(path.removeprefix(folder)):
                continue
            if info.get("islink") and Path(self._real(posixpath.dirname(path))).is_relative_to(self._real(path)):
                self._skip(path, "the link leads to a folder that contains it")
            else:
                self._add(path, info)

    def _add_archive(self, path: str) -> None:
        """The history server offers a log for download as a zip."""
        try:
            with self._store.open(path) as file, zipfile.ZipFile(file) as archive:
                members = [member for member in archive.infolist() if not is_hidden(member.filename)]
        except Exception as error:
            self._skip(path, explain(error))
            return
        # Python cannot bound the memory that the other methods need.
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            self._skip(path, "the zip is not compressed with deflate: unpack it first")
            return
        files = (File(f"{path}/{member.filename}", member.compress_size, path) for member in members)
        self._files |= {file.path: file for file in files}

    def _real(self, path: str) -> str:
        if not self._is_local:
            return path
        folder, name = posixpath.split(path)
        if name in ("", ".", "..") or os.path.islink(path):  # noqa: PTH114
            return os.path.realpath(path)
        return posixpath.join(self._real_folder(folder), name)

    def _skip_folder(self, error: OSError) -> None:
        self._skip(error.filename, f"the folder cannot be listed ({cause(error)})")

    def _skip(self, path: str, reason: str) -> None:
        self.skipped.append(Skipped(display(self._store, path), reason))


def _user_error(path: str, error: Exception) -> UserError:
    shown = without_credentials(path)
    protocol = path.rpartition("::")[2].partition("://")[0] if "://" in path else "file"
    if isinstance(error, FileNotFoundError):
        return UserError("NotFound", f"{shown} does not exist. Give an event log, or the folder in spark.eventLog.dir")
    if protocol not in known_implementations:
        return UserError("UnknownStore", f"cannot read {shown}: fsspec knows no such store. Copy the logs to a folder")
    if isinstance(error, ImportError):
        package = str(getattr(error.__cause__ or error, "name", None) or protocol).partition(".")[0]
        return UserError("MissingPackage", f"reading {shown} needs the package {package}: pip install {package}")
    remedy = "Check the path and its permissions" if protocol == "file" else "Check the address and your credentials"
    return UserError("Unreadable", f"cannot list {shown} ({cause(error)}). {remedy}")
