"""Decides which event-log folders the operator may read for a namespace, from the chart's settings."""

import posixpath
import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from sparktune.api.base import Name, UserModel
from sparktune.spark.application import Application
from sparktune.telemetry.event_log import Tenant

PLACEHOLDER = "{namespace}"


def _valid_location(location: str) -> str:
    if not _normalised(location) or re.search(r"[{}]", location.replace(PLACEHOLDER, "")):
        raise ValueError(f"expected a folder, whose only placeholder may be {PLACEHOLDER}")
    return location


class Location(UserModel):
    location: Annotated[str, AfterValidator(_valid_location)]
    namespaces: list[Name | Literal["*"]] = Field(min_length=1)
    """A location given as a plain string is open to all namespaces, and has `*` here."""

    def allows(self, folder: str, namespace: str) -> bool:
        own = _normalised(self.location).replace(PLACEHOLDER, namespace)
        return bool({namespace, "*"} & set(self.namespaces)) and f"{folder}/".startswith(f"{own}/")

    def allows_others(self, folder: str, namespace: str) -> bool:
        """Ignores the scheme and normalises the path, because different URLs can name the same folder."""
        first, *rest = map(re.escape, _path(self.location).split(PLACEHOLDER))
        pattern = first + ("(?P<namespace>[^/]+)" + "(?P=namespace)".join(rest) if rest else "")
        if not (match := re.match(f"{pattern}/", f"{_path(folder)}/")):
            return False
        return match["namespace"] != namespace if rest else set(self.namespaces) != {namespace}


@dataclass(frozen=True)
class Folder:
    url: str
    tenant: Tenant


def _from_text(given: object) -> object:
    return {"location": given, "namespaces": ["*"]} if isinstance(given, str) else given


class EventLogsConfig(UserModel):
    locations: list[Annotated[Location, BeforeValidator(_from_text)]] = Field(default_factory=list)

    def folder_of(self, app: Application, namespace: str) -> Folder | None:
        """Returns the folder of the job's event log, or None if the namespace may not read from it."""
        if app.conf.get("spark.eventLog.enabled", "").strip().lower() != "true":
            return None
        return self._allowed(_normalised(app.conf.get("spark.eventLog.dir", "")), namespace)

    def folders_of(self, namespace: str) -> list[Folder]:
        """Returns every location that the namespace may read from."""
        urls = (_normalised(each.location).replace(PLACEHOLDER, namespace) for each in self.locations)
        return list(filter(None, (self._allowed(url, namespace) for url in dict.fromkeys(urls))))

    def _allowed(self, folder: str, namespace: str) -> Folder | None:
        # fsspec would follow `..`, chain file systems at `::`, and expand the rest as patterns.
        if re.search(r"(^|/)\.\.(/|$)|::|[*?\[\]%#\\]", folder):
            return None
        if not any(location.allows(folder, namespace) for location in self.locations):
            return None
        shared = any(location.allows_others(folder, namespace) for location in self.locations)
        return Folder(folder, Tenant(namespace, shared))


def _normalised(location: str) -> str:
    return re.sub(r"^file:(//)?", "", location.strip()).rstrip("/")


def _path(location: str) -> str:
    return posixpath.normpath(_normalised(location).split("://", 1)[-1].lstrip("/"))
