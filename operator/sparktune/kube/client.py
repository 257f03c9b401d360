"""Reads and writes Kubernetes objects as plain JSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import kubernetes
import urllib3

from sparktune.api import base
from sparktune.kube import kubeconfig
from sparktune.spark.documents import Json

_TIMEOUT_SECONDS = 20
_MAX_CONNECTIONS = 24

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
        items: list[Json] = json.loads(self._request("GET", _path(kind, namespace), **query))["items"]
        return items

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
        patch_type = "json-patch+json" if isinstance(body, list) else "merge-patch+json"
        content_type = f"application/{patch_type}" if method == "PATCH" else "application/json"
        headers = {"Content-Type": content_type, "Accept": "application/json, */*"}
        request = self._client.param_serialize(
            method, path, query_params=[*query.items()], header_params=headers, body=body, auth_settings=["BearerToken"]
        )
        response = self._client.call_api(*request, _request_timeout=self._timeout)
        data: bytes = response.read()
        if response.status == 401:
            self._log_in()  # The token may have been rotated, and the caller's next try will use the new one.
        if response.status >= 400:
            is_status = "json" in (response.getheader("Content-Type") or "")
            message = json.loads(data).get("message", "") if is_status else data.decode(errors="replace")
            raise ApiError(response.status, f"{method} {path}", message)
        return data


def _path(kind: Kind, namespace: str | None, *rest: str) -> str:
    root = "/api/v1" if kind.api_version == "v1" else f"/apis/{kind.api_version}"
    parts = [*(["namespaces", namespace] if namespace else []), kind.plural, *filter(None, rest)]
    return "/".join([root, *(quote(part, safe="") for part in parts)])


def owner_reference(kind: Kind, name: str, uid: str) -> Json:
    return {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid, "controller": True}
