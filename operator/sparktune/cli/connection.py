"""The cluster that a command talks to."""

from collections.abc import Iterator
from contextlib import contextmanager

import kubernetes
import urllib3

from sparktune.controllers.cluster import ApiError, Cluster
from sparktune.errors import Refusal
from sparktune.safety.redaction import mask_text


@contextmanager
def connected(namespace: str | None, context: str | None) -> Iterator[tuple[Cluster, str]]:
    """The cluster and the namespace, which defaults to the context's. Their errors become refusals."""
    try:
        yield Cluster(context), namespace or _default_namespace(context)
    except ApiError as error:
        raise Refusal("ClusterRefused", f"{error}: {mask_text(error.message)}") from None
    except (kubernetes.config.ConfigException, urllib3.exceptions.HTTPError) as error:
        raise Refusal("NoCluster", f"cannot reach a cluster; check KUBECONFIG ({error})") from None


def _default_namespace(context: str | None) -> str:
    contexts, current = kubernetes.config.list_kube_config_contexts()
    chosen = next((each for each in contexts if each["name"] == context), current)
    return str(chosen["context"].get("namespace", "default"))
