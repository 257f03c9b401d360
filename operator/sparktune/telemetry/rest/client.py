"""Asks a driver's web server, within the limits on bytes and seconds."""

import html
import time
from typing import TypeVar

import httpx
import msgspec

from sparktune.telemetry.errors import MetricsUnknown, NoTaskYet
from sparktune.telemetry.limits import LIMITS

T = TypeVar("T")


class Client:
    def __init__(self, http: httpx.Client) -> None:
        self.root = "/api/v1"
        self._http, self._began, self._requests = http, time.monotonic(), 0

    @property
    def may_ask_for_details(self) -> bool:
        return self._requests < LIMITS.rest_requests and time.monotonic() - self._began < LIMITS.rest_detail_seconds

    def get(self, path: str, kind: type[T], **query: str | int) -> T:
        return msgspec.json.decode(self._body(f"{self.root}/{path}", query), type=kind)

    def all(self, path: str, kind: type[list[T]], **query: str | int) -> list[T]:
        """A path that does not exist, such as `sql` before the first session starts, lists nothing."""
        try:
            return self.get(path, kind, **query)
        except httpx.HTTPStatusError as error:
            if error.response.status_code == httpx.codes.NOT_FOUND:
                return []
            raise

    def page(self, path: str, number: int) -> str:
        return html.unescape(self._body(path, {"id": number}).decode(errors="replace"))

    def _body(self, path: str, query: dict[str, str | int]) -> bytearray:
        self._requests += 1
        body = bytearray()
        with self._http.stream("GET", path, params=query, headers={"Accept-Encoding": "identity"}) as reply:
            for chunk in reply.raise_for_status().iter_raw():
                body += chunk
                if len(body) > LIMITS.rest_reply_bytes or time.monotonic() - self._began > LIMITS.rest_total_seconds:
                    raise MetricsUnknown("the driver's reply is too large or too slow")
        if body.startswith(b"Spark is starting up"):
            raise NoTaskYet("the driver is starting")
        return body
