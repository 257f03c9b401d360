"""Reads and writes Kubernetes objects as plain JSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import kubernetes
import msgspec
import urllib3

from sparktune.api import base
from sparktune.kube import kubeconfig
from sparktune.spark.documents import Json

_TIMEOUT_SECONDS = 20
_MAX_CONNECTIONS = 1024  # Each watch holds one. They are opened only as they are needed.
_PAGE_SIZE = 250
_WATCH_SECONDS = 300
FROM_SERVER_CACHE = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}
"""A list of any version need not come from etcd. With the usual version of 0, it would not be paged."""

Patch = Json | list[Json]


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def plural(self) -> str:
        return base.plural(self.name)


CONFIG_MAP, SECRET, POD, EVENT, NODE, QUOTA, LIMIT_RANGE = (
    Kind("v1", name) for name in ("ConfigMap", "Secret", "Pod", "Event", "Node", "ResourceQuota", "LimitRange")
)


class Conflict(Exception):
    """An object changed since the reconciler read it, so it must read again."""


class ApiError(Exception):
    """Its text leaves out the server's message, which may quote the object and so its secrets."""

    def __init__(self, status: int, request: str, message: str) -> None:
        super().__init__(f"{request} was answered {status}")
        self.status = status
        self.message = message


class _List(msgspec.Struct):
    metadata: Json
    items: list[msgspec.Raw] | None = None


@dataclass(frozen=True)
class Page:
    kind: Kind
    version: str
    items: list[msgspec.Raw]

    def objects(self) -> Iterator[Json]:
        """Each is decoded only as it is wanted. The items of Kubernetes' own lists do not say their kind."""
        for item in self.items:
            yield {"apiVersion": self.kind.api_version, "kind": self.kind.name, **msgspec.json.decode(item)}


class Watch:
    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response = response

    def events(self) -> Iterator[tuple[str, Json]]:
        """Yields each event's type and object."""
        rest = b""
        try:
            # Iterating over the response would hold an event back until a whole buffer is full.
            while chunk := self._response.read1(2**16):
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(msgspec.json.decode, filter(None, lines)):
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"].get("code", 500), "a watch", "")
                    yield event["type"], event["object"]
        finally:
            self._response.close()
            self._response.release_conn()

    def interrupt(self) -> None:
        """Ends `events`, from another thread."""
        with suppress(OSError, ValueError, RuntimeError):  # It has ended already.
            self._response.shutdown()


@contextmanager
def ignoring(status: int) -> Iterator[None]:
    """Suppresses an ApiError that has this HTTP status."""
    try:
        yield
    except ApiError as error:
        if error.status != status:
            raise


class Cluster:
    def __init__(
        self, context: str | None = None, timeout: float = _TIMEOUT_SECONDS, retries: urllib3.Retry | None = None
    ) -> None:
        self._context, self._timeout, self._retries = context, timeout, retries
        self._log_in()

    def _log_in(self) -> None:
        configuration = kubernetes.client.Configuration()
        self.default_namespace = kubeconfig.load(self._context, configuration)
        self.server: str = configuration.host
        configuration.connection_pool_maxsize = _MAX_CONNECTIONS
        configuration.retries = self._retries
        self._client = kubernetes.client.ApiClient(configuration)

    def get(self, kind: Kind, namespace: str | None, name: str) -> Json | None:
        return self._unless(404, "GET", _path(kind, namespace, name))

    def search(self, kind: Kind, namespace: str | None = None, **query: str) -> list[Json]:
        return [body for page in self.pages(kind, namespace, **query) for body in page.objects()]

    def pages(self, kind: Kind, namespace: str | None = None, **query: str) -> Iterator[Page]:
        query = {"limit": str(_PAGE_SIZE)} | query
        while True:
            listed = msgspec.json.decode(self._request("GET", _path(kind, namespace), **query), type=_List)
            yield Page(kind, listed.metadata.get("resourceVersion", ""), listed.items or [])
            if not (token := listed.metadata.get("continue")):
                return
            query = {key: value for key, value in query.items() if not key.startswith("resourceVersion")}
            query["continue"] = token

    def watch(self, kind: Kind, namespace: str | None, silence_seconds: float, **query: str) -> Watch:
        query |= {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
        return Watch(self._respond("GET", _path(kind, namespace), None, (self._timeout, silence_seconds), query))

    def create(self, kind: Kind, namespace: str | None, body: Json, **query: str) -> Json | None:
        """Returns None if the object exists already."""
        manifest = {"apiVersion": kind.api_version, "kind": kind.name, **body}
        return self._unless(409, "POST", _path(kind, namespace), manifest, **query)

    def replace(self, kind: Kind, body: Json, subresource: str = "") -> Json | None:
        """Returns None if the object has changed since it was read."""
        path = _path(kind, body["metadata"]["namespace"], body["metadata"]["name"], subresource)
        return self._unless(409, "PUT", path, {"apiVersion": kind.api_version, "kind": kind.name, **body})

    def patch(
        self, kind: Kind, namespace: str | None, name: str, patch: Patch, subresource: str = "", **query: str
    ) -> Json:
        """Sends a map as a merge patch, and a list as a JSON patch."""
        patched: Json = json.loads(self._request("PATCH", _path(kind, namespace, name, subresource), patch, **query))
        return patched

    def delete(self, kind: Kind, namespace: str, name: str) -> None:
        self._unless(404, "DELETE", _path(kind, namespace, name), {"propagationPolicy": "Background"})

    def serves_group(self, group: str) -> bool:
        return self._unless(404, "GET", f"/apis/{group}") is not None

    def log(self, namespace: str, pod: str, **query: str) -> str:
        return self._request("GET", _path(POD, namespace, pod, "log"), **query).decode(errors="replace")

    def proxy(self, kind: Kind, namespace: str, name: str, path: str) -> bytes:
        """Sends a GET to a pod or a service through the API server. `name` may end in a colon and a port."""
        return self._request("GET", f"{_path(kind, namespace)}/{quote(name, safe=':')}/proxy/{path}")

    def _unless(self, status: int, method: str, path: str, body: Json | None = None, **query: str) -> Json | None:
        with ignoring(status):
            reply: Json = json.loads(self._request(method, path, body, **query))
            return reply
        return None

    def _request(self, method: str, path: str, body: Any = None, /, **query: str) -> bytes:
        return self._respond(method, path, body, self._timeout, query).data

    def _respond(
        self, method: str, path: str, body: Any, timeout: float | tuple[float, float], query: dict[str, str]
    ) -> urllib3.BaseHTTPResponse:
        patch_type = "json-patch+json" if isinstance(body, list) else "merge-patch+json"
        content_type = f"application/{patch_type}" if method == "PATCH" else "application/json"
        headers = {"Content-Type": content_type, "Accept": "application/json, */*"}
        request = self._client.param_serialize(
            method, path, query_params=[*query.items()], header_params=headers, body=body, auth_settings=["BearerToken"]
        )
        response: urllib3.BaseHTTPResponse = self._client.call_api(*request, _request_timeout=timeout).response
        if response.status == 401:
            self._log_in()  # The token may have been rotated, and the caller's next try will use the new one.
        if response.status >= 400:
            data, is_status = response.data, "json" in response.headers.get("Content-Type", "")
            message = json.loads(data).get("message", "") if is_status else data.decode(errors="replace")
            raise ApiError(response.status, f"{method} {path}", message)
        return response


def _path(kind: Kind, namespace: str | None, *rest: str) -> str:
    root = "/api/v1" if kind.api_version == "v1" else f"/apis/{kind.api_version}"
    parts = [*(["namespaces", namespace] if namespace else []), kind.plural, *filter(None, rest)]
    return "/".join([root, *(quote(part, safe="") for part in parts)])


def owner_reference(kind: Kind, name: str, uid: str) -> Json:
    return {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid, "controller": True}
