"""Finds a run's event log and reads it line by line. The log may be plain or zstd, and single or rolling."""

import io
import json
import logging
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from sparktune.spark.documents import Json, dig
from sparktune.spark.profile import RunProfile
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.telemetry.events import EventParser, event_type
from sparktune.telemetry.limits import LIMITS

log = logging.getLogger(__name__)

_NOT_FOUND = "no plain or zstd event log of this run was found that the operator may read"
_LACKS_PARTS = "the rolling event log lacks some of its parts, so the run's totals are not known"


@dataclass(frozen=True)
class Tenant:
    """Names the namespace on whose behalf a log is read."""

    namespace: str
    shares_folder: bool
    """If other namespaces use the folder too, a log must name this namespace to be read or explained."""


def read(folder: str, application_id: str, tenant: Tenant | None = None) -> RunProfile:
    if not re.fullmatch(r"[\w-]{1,100}", application_id):
        raise MetricsUnknown("the application's id is not known")
    may_explain = not (tenant and tenant.shares_folder)
    try:
        files = _LogFiles(folder, application_id)
        if tenant and (tenant.shares_folder or files.linked):
            may_explain = False
            if files.namespace() != tenant.namespace:
                raise MetricsUnknown("the event log does not name the run's namespace")
            may_explain = True
        return files.parse(EventParser(partial(_check_namespace, tenant)))
    except MetricsUnknown as unknown:
        why = str(unknown)
    # Each file system raises its own errors. Their text may quote credentials or the log, so it is left out.
    except Exception as error:
        why = f"the event log cannot be read ({type(error).__name__})"
    if not may_explain:
        # The reason would reveal that another namespace's log exists, so only the administrator sees it.
        log.info("the event log of %s was not read: %s", application_id, why)
    raise MetricsUnknown(why if may_explain else _NOT_FOUND)


class _LogFiles:
    """Finds the files of one log and reads them in order."""

    def __init__(self, folder: str, application_id: str) -> None:
        self._deadline = time.monotonic() + LIMITS.log_seconds
        store, root = fsspec.url_to_fs(folder, use_listings_cache=False)
        rolling = f"{root}/eventlog_v2_{application_id}"
        # Only the first part names the namespace, so a later part that is a link could belong to another.
        if isinstance(store, LocalFileSystem) and any(part.is_symlink() for part in Path(rolling).glob("events_*")):
            raise MetricsUnknown(_NOT_FOUND)
        single = (f"{root}/{application_id}{codec}{state}" for codec in ("", ".zstd") for state in ("", ".inprogress"))
        parts = [path for path in store.glob(f"{rolling}/events_*") if _number(path) is not None and store.isfile(path)]
        self._store, self._rolling = store, bool(parts)
        self._paths: list[str] = sorted(parts, key=lambda p: _number(p) or 0) or list(filter(store.isfile, single))[:1]
        if not self._paths:
            raise MetricsUnknown(_NOT_FOUND)
        self._marker = f"{rolling}/appstatus_{application_id}.inprogress"

    @property
    def linked(self) -> bool:
        """Tells whether a path has a symbolic link, which could lead into another namespace's folder."""
        return isinstance(self._store, LocalFileSystem) and any(Path(p).resolve() != Path(p) for p in self._paths)

    def namespace(self) -> str | None:
        """Returns the namespace that the log names before its first stage."""
        for line in self._lines(self._paths[0]):
            if event_type(line) == b"EnvironmentUpdate":
                return _namespace(json.loads(line))
            if event_type(line) in (b"StageSubmitted", b"TaskEnd"):
                break
        return None

    def parse(self, parser: EventParser) -> RunProfile:
        if self._rolling and any(".compact" in path.rpartition("/")[2] for path in self._paths):
            raise MetricsUnknown(
                "the event log was compacted, so the run's totals are not known: "
                "unset the history server's spark.history.fs.eventLog.rolling.maxFilesToRetain"
            )
        if self._rolling and list(map(_number, self._paths)) != list(range(1, len(self._paths) + 1)):
            raise MetricsUnknown(_LACKS_PARTS)
        for path in self._paths:
            empty = True
            for line in self._lines(path):
                parser.feed(line)
                empty = False
            if empty and path != self._paths[-1] and not parser.application_ended:
                raise MetricsUnknown(_LACKS_PARTS)
        # A killed driver writes no end event, but it leaves its marker. With neither, the last parts are missing.
        if self._rolling and not (parser.application_ended or self._store.isfile(self._marker)):
            raise MetricsUnknown(_LACKS_PARTS)
        return parser.finish()

    def _lines(self, path: str) -> Iterator[bytes]:
        """Yields each line, or only its start if it is too long."""
        if codec := re.search(r"\.(lz4|lzf|snappy)$", path):
            raise MetricsUnknown(f"the event log is in {codec[1]}: set spark.eventLog.compression.codec to zstd")
        with self._store.open(path, compression="zstd" if ".zstd" in path.rpartition("/")[2] else None) as file:
            reader, starts_a_line = io.BufferedReader(file), True
            while piece := reader.readline(LIMITS.log_line_bytes):
                if time.monotonic() > self._deadline:
                    raise MetricsUnknown(f"the event log takes over {LIMITS.log_seconds} s to read")
                if starts_a_line:
                    yield piece
                starts_a_line = piece.endswith(b"\n")


def _number(path: str) -> int | None:
    return int(match[1]) if (match := re.search(r"/events_(\d+)_[^/]*$", path)) else None


def _check_namespace(tenant: Tenant | None, environment: Json) -> None:
    if tenant and _namespace(environment) not in (None, tenant.namespace):
        raise MetricsUnknown(_NOT_FOUND)


def _namespace(environment: Json) -> str | None:
    """Returns None if Spark has redacted the name, as it does when the name contains `secret` or `token`."""
    name = str(dig(environment, "Spark Properties", "spark.kubernetes.namespace") or "")
    return name if re.fullmatch(r"[a-z0-9-]+", name) else None
