"""Writes and locks files, so that none is ever half written or written by two processes."""

import errno
import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from sparktune.errors import UserError

M = TypeVar("M", bound=BaseModel)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds the path to an OSError, since an error from writing to an open file does not name it."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


@contextmanager
def as_user_error(reason: str, action: str) -> Iterator[None]:
    """Turns an OSError into a message such as "cannot read runs.csv: Permission denied"."""
    try:
        yield
    except OSError as error:
        raise UserError(reason, f"cannot {action}: {error.strerror}") from None


def read_bytes(path: Path) -> bytes:
    with as_user_error("Unreadable", f"read {path}"):
        return path.read_bytes()


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replaces the file in one step. It follows a symbolic link, and keeps the file's mode."""
    write_together({path: content})


def write_together(contents: Mapping[Path, str | bytes]) -> None:
    """No file is replaced until all are written, so that a full disk leaves no mix of old and new."""
    with ExitStack() as cleanup:
        partials = {}
        for given, content in contents.items():
            path = given.resolve()
            if path.exists() and not path.is_file():
                raise OSError(errno.EINVAL, "Not a regular file", str(path))
            partial = partials[path] = path.with_name(f".{path.name}.partial")
            with naming(path), partial.open("wb") as file:
                cleanup.callback(partial.unlink, missing_ok=True)
                if path.exists():
                    shutil.copymode(path, partial)
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
        for path, partial in partials.items():
            partial.replace(path)


def write_new(path: Path, content: str | bytes, mode: int = 0o666) -> None:
    """Creates a file that must not exist yet, and removes it again if the write fails."""
    path.touch(mode, exist_ok=False)
    try:
        write_atomically(path, content)
    except BaseException:
        path.unlink()
        raise


def read_stored(path: Path, model: type[M], newest_format: int, remedy: str) -> M:
    """Reads a JSON file into `model`. It checks the version first, since a later format may not fit the model."""
    try:
        stored = json.loads(read_bytes(path))
        if stored.get("formatVersion", 0) > newest_format:
            raise UserError("StateTooNew", f"a later release wrote {path}: upgrade sparktune")
        return model.model_validate(stored)
    except (ValueError, AttributeError, TypeError):
        raise UserError("StateDamaged", f"{path} cannot be read: {remedy}") from None


@contextmanager
def locked(path: Path, wait: bool, if_taken: str) -> Iterator[None]:
    with as_user_error("Unwritable", f"write to {path.parent}"):
        # The folder is private because it may hold drivers' logs, which can quote secrets.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = path.open("w")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise UserError("AlreadyRunning", if_taken) from None
        yield
