"""Queries Prometheus. It supports a path prefix, a private CA, a token or a password, and a tenant header."""

import math
import ssl
import time
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from pydantic import Field

from sparktune.api.base import UserModel
from sparktune.telemetry.limits import LIMITS

Sample = tuple[dict[str, str], float]


class Endpoint(UserModel):
    url: str = Field("", pattern=r"^(https?://[^@\s]+)?$")
    credentials_folder: Path | None = None
    """The folder holds a file `token`, or the files `username` and `password`, as a mounted Secret does."""
    ca_file: Path | None = None
    tenant: str = ""
    """The tenant is sent in the X-Scope-OrgID header."""


class NoAnswer(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def _authenticate(folder: Path, request: httpx.Request) -> httpx.Request:
    """Reads the files for each request, because a mounted Secret can change while the process runs."""

    def read(name: str) -> str:
        return (folder / name).read_text(encoding="utf-8-sig").strip("\r\n")

    if (folder / "token").exists():
        request.headers["Authorization"] = f"Bearer {read('token')}"
        return request
    return next(httpx.BasicAuth(read("username"), read("password")).auth_flow(request))


class PromQL:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._client: httpx.Client | None = None
        self._retry_at = 0.0

    def check_available(self) -> None:
        """Raises at once if there is no point in asking."""
        if not self._endpoint.url:
            raise NoAnswer("PrometheusNotConfigured", "Set the chart's prometheus.url to tune with node load")
        if time.monotonic() < self._retry_at:
            raise NoAnswer("PrometheusUnavailable", "Prometheus gave no answer in time")

    def query(self, query: str, at: datetime | None = None) -> list[Sample]:
        """Leaves out values that are negative or not finite."""
        self.check_available()
        form: dict[str, Any] = {"query": query} | ({"time": at.timestamp()} if at else {})
        try:
            reply = self._http_client().post("api/v1/query", data=form).raise_for_status().json()
            samples = [(dict(row["metric"]), float(row["value"][1])) for row in reply["data"]["result"]]
        except httpx.HTTPStatusError as error:
            raise NoAnswer("PrometheusUnavailable", f"Prometheus answered {error.response.status_code}") from None
        except httpx.TimeoutException:
            self._retry_at = time.monotonic() + LIMITS.prometheus_backoff_seconds
            raise NoAnswer("PrometheusUnavailable", "Prometheus gave no answer in time") from None
        except OSError as error:
            raise NoAnswer("PrometheusUnavailable", f"A CA or credentials file cannot be used: {error}") from None
        except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
            self._client = None  # A new client reads the CA file again, in case it was replaced.
            cause = "its certificate is not trusted" if "CERTIFICATE_VERIFY" in str(error) else type(error).__name__
            raise NoAnswer("PrometheusUnavailable", f"Prometheus gave no answer ({cause})") from None
        return [(labels, value) for labels, value in samples if math.isfinite(value) and value >= 0]

    def _http_client(self) -> httpx.Client:
        endpoint = self._endpoint
        client = self._client = self._client or httpx.Client(
            base_url=endpoint.url,
            timeout=LIMITS.prometheus_request_seconds,
            verify=ssl.create_default_context(cafile=endpoint.ca_file),
            auth=partial(_authenticate, endpoint.credentials_folder) if endpoint.credentials_folder else None,
            headers={"X-Scope-OrgID": endpoint.tenant} if endpoint.tenant else None,
        )
        return client
