"""Where the chart lets each namespace's event logs be read from."""

import posixpath
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from sparktune.api.base import Name, UserModel
from sparktune.spark.application import Application
from sparktune.telemetry.event_log import Tenant

PLACEHOLDER = "{namespace}"


def _checked(location: str) -> str:
    if not _plain(location) or re.search(r"[{}]", location.replace(PLACEHOLDER, "")):
        raise ValueError(f"expected a folder, whose only placeholder may be {PLACEHOLDER}")
    return location


class Location(UserModel):
    location: Annotated[str, AfterValidator(_checked)]
    namespaces: list[Name | Literal["*"]] = Field(min_length=1)
    """A location that is given as bare text is open to all, and has `*` here."""

    def holds(self, folder: str, namespace: str) -> bool:
        own = _plain(self.location).replace(PLACEHOLDER, namespace)
        return bool({namespace, "*"} & set(self.namespaces)) and f"{folder}/".startswith(f"{own}/")

    def holds_for_others(self, folder: str, namespace: str) -> bool:
        """Errs towards yes: one store has several schemes, and one path several spellings."""
        first, *rest = map(re.escape, _path(self.location).split(PLACEHOLDER))
        pattern = first + ("(?P<namespace>[^/]+)" + "(?P=namespace)".join(rest) if rest else "")
        if not (match := re.match(f"{pattern}/", f"{_path(folder)}/")):
            return False
        if rest:
            return match["namespace"] != namespace
        return set(self.namespaces) != {namespace}


@dataclass(frozen=True)
class Folder:
    url: str
    tenant: Tenant


class EventLogsConfig(UserModel):
    locations: list[Location] = Field(default_factory=list)

    @field_validator("locations", mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        return [{"location": each, "namespaces": ["*"]} if isinstance(each, str) else each for each in given]

    def folder_of(self, app: Application, namespace: str) -> Folder | None:
        """Where the job writes its event log, if that is within a location of its namespace."""
        if app.conf.get("spark.eventLog.enabled", "").strip().lower() != "true":
            return None
        folder = _plain(app.conf.get("spark.eventLog.dir", ""))
        # fsspec would follow `..`, chain file systems at `::`, and expand the rest as patterns.
        if re.search(r"(^|/)\.\.(/|$)|::|[*?\[\]%#\\]", folder):
            return None
        if not any(location.holds(folder, namespace) for location in self.locations):
            return None
        shared = any(location.holds_for_others(folder, namespace) for location in self.locations)
        return Folder(folder, Tenant(namespace, shared))


def _plain(location: str) -> str:
    return re.sub(r"^file:(//)?", "", location.strip()).rstrip("/")


def _path(location: str) -> str:
    return posixpath.normpath(_plain(location).split("://", 1)[-1].lstrip("/"))
