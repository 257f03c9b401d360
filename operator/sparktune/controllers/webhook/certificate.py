"""Keeps the webhook's self-signed certificate in a Secret, and renews it when a third of its life is left."""

import base64
import ipaddress
import logging
import ssl
import tempfile
import threading
import time
from datetime import timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sparktune.controllers.config import WebhookConfig
from sparktune.controllers.resource import now
from sparktune.kube.client import SECRET, Cluster, Conflict, Kind
from sparktune.spark import units

log = logging.getLogger(__name__)

WEBHOOKS = Kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
_RESYNC_SECONDS = 60
_RETRY_SECONDS = 2


class Certificate:
    def __init__(self, cluster: Cluster, config: WebhookConfig) -> None:
        self._cluster, self._config = cluster, config
        self._life = timedelta(seconds=units.duration_seconds(config.certificate_life))
        self._serving = b""
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

    def keep(self) -> None:
        threading.Thread(target=self._reconcile_forever, name="certificate", daemon=True).start()

    def _reconcile_forever(self) -> None:
        while True:
            try:
                self._reconcile()
                time.sleep(min(_RESYNC_SECONDS, self._life.total_seconds() / 10))
            except Exception:
                log.exception("the webhook's certificate will be checked again; runs are admitted unchanged meanwhile")
                time.sleep(_RETRY_SECONDS)

    def _reconcile(self) -> None:
        config = self._config
        secret = self._cluster.get(SECRET, config.namespace, config.name)
        hooks = self._cluster.get(WEBHOOKS, None, config.name)
        if not secret or not hooks:
            raise LookupError(f"the chart's Secret or MutatingWebhookConfiguration {config.name} is missing")
        data = {name: base64.b64decode(value) for name, value in secret.get("data", {}).items()}
        if not self._usable(data.get("tls.crt", b"")):
            certificate, key = _issue(config.host, self._life)
            # The previous certificate stays trusted, since it is served until the API server has the new one.
            data = {"tls.crt": certificate, "tls.key": key, "ca.crt": certificate + data.get("tls.crt", b"")}
            stored = {name: base64.b64encode(value).decode() for name, value in data.items()}
            if not self._cluster.replace(SECRET, secret | {"data": stored}):
                raise Conflict
        bundle = base64.b64encode(data["ca.crt"]).decode()
        patch = [
            {"op": "add", "path": f"/webhooks/{number}/clientConfig/caBundle", "value": bundle}
            for number, hook in enumerate(hooks["webhooks"])
            if hook["clientConfig"].get("caBundle") != bundle
        ]
        if patch:
            self._cluster.patch(WEBHOOKS, None, config.name, patch)
            if self._serving and self._serving in data["ca.crt"]:
                return
        if self._serving != data["tls.crt"]:
            with tempfile.NamedTemporaryFile() as file:
                file.write(data["tls.crt"] + data["tls.key"])
                file.flush()
                self.tls.load_cert_chain(file.name)
            self._serving = data["tls.crt"]

    def _usable(self, pem: bytes) -> bool:
        try:
            certificate = x509.load_pem_x509_certificate(pem)
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except (ValueError, x509.ExtensionNotFound):
            return False
        return _name(self._config.host) in names and certificate.not_valid_after_utc - now() > self._life / 3


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _issue(host: str, life: timedelta) -> tuple[bytes, bytes]:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "sparktune")])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now() - timedelta(hours=1))
        .not_valid_after(now() + life)
        .add_extension(x509.SubjectAlternativeName([_name(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private_key = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem), private_key
