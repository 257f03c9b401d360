"""Connects a command to the cluster, and explains a failure to reach it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import urllib3

from sparktune.errors import UserError
from sparktune.kube.client import ApiError, Cluster
from sparktune.kube.kubeconfig import KubeconfigError
from sparktune.safety.redaction import mask_text

TIMEOUT_SECONDS = 10
# Someone is waiting, so a request is repeated only when the server asks for that with Retry-After.
_RETRIES = urllib3.Retry(total=3, connect=0, read=0, other=0, raise_on_status=False)


@contextmanager
def connected(namespace: str | None, context: str | None) -> Iterator[tuple[Cluster, str]]:
    """Yields the cluster and the namespace, which defaults to the context's. API errors become UserErrors."""
    try:
        cluster = Cluster(context, TIMEOUT_SECONDS, _RETRIES)
        yield cluster, namespace or cluster.default_namespace
    except KubeconfigError as error:
        raise error.user_error() from None
    except ApiError as error:
        raise UserError("ClusterRefused", f"{error}: {mask_text(error.message)}") from None
    except (json.JSONDecodeError, msgspec.DecodeError):
        raise UserError("NoCluster", f"{cluster.server} is not a Kubernetes API server; check KUBECONFIG") from None
    except urllib3.exceptions.HTTPError as error:
        cause = getattr(error, "reason", error)
        # urllib3 counts a refused connection among its timeouts.
        if type(cause) in (urllib3.exceptions.ConnectTimeoutError, urllib3.exceptions.ReadTimeoutError):
            message = f"{cluster.server} gave no answer in {TIMEOUT_SECONDS} s; check your network and KUBECONFIG"
        else:
            message = f"cannot reach a cluster at {cluster.server}; check KUBECONFIG ({mask_text(str(cause))})"
        raise UserError("NoCluster", message) from None
