"""Loads the kubeconfig, or the pod's service account if there is none, and explains any failure."""

import binascii
import logging
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import kubernetes
import urllib3
import yaml
from kubernetes.config import ConfigException, incluster_config, kube_config

from sparktune.errors import UserError
from sparktune.safety.redaction import mask_text


class KubeconfigError(Exception):
    """This is not a UserError, because a running operator must retry and not mark a job as stalled."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason

    def user_error(self) -> UserError:
        return UserError(self.reason, str(self))


def load(context: str | None, configuration: kubernetes.client.Configuration) -> str:
    """Fills in `configuration`, and returns the context's namespace."""
    paths = os.environ.get("KUBECONFIG") or "~/.kube/config"
    try:
        merged = kube_config.KubeConfigMerger(paths)
        if merged.config is None:
            return _load_service_account(context, configuration, paths)
        loader = kube_config.KubeConfigLoader(
            merged.config, active_context=context, config_base_path=None, config_persister=merged.save_changes
        )
        configuration.host = ""  # Otherwise a cluster with no server would mean localhost.
        with _plugin_errors_raised():
            loader.load_and_set(configuration)
        _check(configuration)
        return str(loader.current_context["context"].get("namespace") or "default")
    except KubeconfigError:
        raise
    except Exception as error:  # The client does not validate the file, so it may raise anything.
        raise KubeconfigError("InvalidKubeconfig", f"the kubeconfig {paths} cannot be used: {_cause(error)}") from None


def _load_service_account(context: str | None, configuration: kubernetes.client.Configuration, paths: str) -> str:
    missing = f"there is no kubeconfig at {paths}: set KUBECONFIG"
    if context:
        raise KubeconfigError("NoCluster", missing)
    try:
        incluster_config.load_incluster_config(client_configuration=configuration)
    except ConfigException as error:
        raise KubeconfigError("NoCluster", f"{missing}. Nor is there a pod's service account: {error}") from None
    namespace = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace")
    return namespace.read_text().strip() if namespace.exists() else "default"


@contextmanager
def _plugin_errors_raised() -> Iterator[None]:
    """The client only logs an exec plugin's failure, and would go on without credentials."""
    errors = []

    def collect(record: logging.LogRecord) -> bool:
        if ours := record.module == "kube_config":
            errors.append(record.getMessage())
        return not ours

    logging.root.addFilter(collect)
    try:
        yield
    finally:
        logging.root.removeFilter(collect)
    if errors:
        raise ConfigException(f"its exec plugin failed: {errors[0]}")


def _check(configuration: kubernetes.client.Configuration) -> None:
    """Reports mistakes that the client would otherwise find only during a request."""
    if not configuration.host:
        raise ConfigException("its cluster has no server")
    for field, address in (("server", configuration.host), ("proxy-url", configuration.proxy)):
        if address and not _is_url(address):
            raise ConfigException(f"its {field} is not an address such as https://host:6443")
    if not re.fullmatch("[ -~]*", configuration.api_key.get("BearerToken", "")):
        raise ConfigException("its token has a line break, or another character that HTTP does not allow")
    try:
        tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    except ssl.SSLError:
        raise ConfigException("its certificate-authority is not a PEM certificate") from None
    if configuration.cert_file:
        try:
            tls.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
        except ssl.SSLError:
            raise ConfigException("its client certificate and key are not a matching, unencrypted PEM pair") from None


def _is_url(address: str) -> bool:
    with suppress(urllib3.exceptions.LocationParseError):
        url = urllib3.util.parse_url(address)
        return bool(url.host) and url.scheme in ("http", "https")
    return False


def _cause(error: Exception) -> str:
    """Describes the error without quoting the file, which holds credentials."""
    match error:
        case yaml.MarkedYAMLError(problem_mark=yaml.Mark(line=line)):
            return f"it is not valid YAML at line {line + 1}"
        case yaml.YAMLError() | UnicodeError():
            return "it is not UTF-8 text"
        case binascii.Error():
            return "a certificate or key in it is not valid base64"
        case OSError():
            return str(error)
        case ConfigException():
            # The client prints the whole entry, credentials included, so the entry is cut out.
            return mask_text(re.sub(r"/\{.*\}", "", str(error)).removeprefix("Invalid kube-config file. "))
        case urllib3.exceptions.HTTPError():
            return "its identity provider cannot be reached"
    return "it does not have the shape of a kubeconfig; try `kubectl config view`"
