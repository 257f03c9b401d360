"""Reads one run's event log: by its path for a user, or by the application's id for the operator and its tenants."""

import json
import logging
import posixpath
import re
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import fsspec

from sparktune.spark.documents import Json, dig
from sparktune.spark.profile import RunProfile
from sparktune.telemetry.discovery import find_logs
from sparktune.telemetry.errors import MetricsUnknown, explain
from sparktune.telemetry.events import EventParser
from sparktune.telemetry.layouts import ROLLING_PREFIX, EventLog, File, group
from sparktune.telemetry.limits import LIMITS
from sparktune.telemetry.log_reader import LACKS_PARTS, LogReader

logger = logging.getLogger(__name__)

_NOT_FOUND = "no event log of this run was found that the operator may read"
_ENVIRONMENT_OR_STAGE = re.compile(rb'^\{"Event":"SparkListener(EnvironmentUpdate|StageSubmitted|TaskEnd)".*', re.M)


@dataclass(frozen=True)
class Tenant:
    """Names the namespace on whose behalf a log is read."""

    namespace: str
    shares_folder: bool
    """If other namespaces use the folder too, a log must name this namespace to be read or explained."""


def read_path(path: str) -> RunProfile:
    """Raises UserError if the path cannot be listed, and MetricsUnknown unless it holds exactly one readable log."""
    logs, skipped = find_logs([path])
    if len(logs) != 1:
        raise MetricsUnknown(skipped[0].reason if skipped and not logs else f"it holds {len(logs)} event logs, not one")
    try:
        return LogReader(logs[0]).profile(EventParser())
    except Exception as error:
        raise MetricsUnknown(explain(error)) from None


def read(folder: str, application_id: str, tenant: Tenant | None = None) -> RunProfile:
    """Reads the application's latest attempt."""
    if not re.fullmatch(r"[\w-]{1,100}", application_id):
        raise MetricsUnknown("the application's id is not known")
    may_explain = not (tenant and tenant.shares_folder)
    deadline = time.monotonic() + LIMITS.log_seconds
    try:
        log = _latest_attempt(folder, application_id)
        local_parts = [Path(part.path) for part in log.parts if log.is_local]
        # Only the first part names the namespace, so a later part that is a link could belong to another.
        if any(
            not log.store.isfile(part) or (log.key.layout != "single" and part.is_symlink()) for part in local_parts
        ):
            raise MetricsUnknown(_NOT_FOUND)
        # A link could lead into another namespace's folder.
        if tenant and (tenant.shares_folder or any(part.resolve() != part for part in local_parts)):
            may_explain = False
            if _first_namespace(log, deadline) != tenant.namespace:
                raise MetricsUnknown("the event log does not name the run's namespace")
            may_explain = True
        parser = EventParser(partial(_check_namespace, tenant))
        profile = LogReader(log, deadline).profile(parser)
        # A killed driver writes no end event, but it leaves its marker. With neither, the last parts are missing.
        if log.key.layout == "rolling" and not (parser.application_ended or log.in_progress):
            raise MetricsUnknown(LACKS_PARTS)
        return profile
    except Exception as error:  # Each store raises its own errors.
        why = explain(error)
    if not may_explain:
        # The reason would reveal that another namespace's log exists, so only the administrator sees it.
        logger.info("the event log of %s was not read: %s", application_id, why)
    raise MetricsUnknown(why if may_explain else _NOT_FOUND)


def _latest_attempt(folder: str, application_id: str) -> EventLog:
    store, root = fsspec.url_to_fs(folder, use_listings_cache=False)
    # YARN's ids end in four digits or more, which must not be taken for an attempt.
    own_name = re.compile(rf"{application_id}(?:_(\d{{1,3}}))?")
    found: dict[str, Json] = {}
    for prefix in ("", ROLLING_PREFIX):
        for path, info in store.glob(f"{root}/{prefix}{application_id}*", detail=True).items():
            if own_name.fullmatch(posixpath.basename(path).removeprefix(prefix).partition(".")[0]):
                found |= store.glob(f"{path}/*", detail=True) if store.isdir(path) else {path: info}
    # A link counts even if it leads nowhere. Otherwise the answer would tell whether its target exists.
    files = [File(path, info["size"]) for path, info in found.items() if info["type"] == "file" or info.get("islink")]
    attempts = {
        (int(name[1] or 0), log.key.layout != "single", not log.in_progress): log
        for log in group(store, files)
        if log.parts and (name := own_name.fullmatch(log.key.name))
    }
    if not attempts:
        raise MetricsUnknown(_NOT_FOUND)
    return attempts[max(attempts)]


def _first_namespace(log: EventLog, deadline: float) -> str | None:
    """Returns the namespace that the log names before its first stage."""
    for block in LogReader(log, deadline).blocks(log.parts[0]):
        if event := _ENVIRONMENT_OR_STAGE.search(block):
            return _namespace(json.loads(event[0])) if event[1] == b"EnvironmentUpdate" else None
    return None


def _check_namespace(tenant: Tenant | None, environment: Json) -> None:
    if tenant and _namespace(environment) not in (None, tenant.namespace):
        raise MetricsUnknown(_NOT_FOUND)


def _namespace(environment: Json) -> str | None:
    """Returns None if Spark has redacted the name, as it does when the name contains `secret` or `token`."""
    name = str(dig(environment, "Spark Properties", "spark.kubernetes.namespace") or "")
    return name if re.fullmatch(r"[a-z0-9-]+", name) else None
