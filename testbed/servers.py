"""A real control plane, a real Prometheus and the real operator, as processes on loopback."""

import json
import os
import secrets
import signal
import socketserver
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar

import fsspec
import httpx
import yaml

from testbed import KUBEFLOW, ROOT, SPARKTUNE, eventually, free_port

CHART = ROOT / "charts/sparktune"
KUBEFLOW_CRDS = KUBEFLOW / "crds" if KUBEFLOW else ROOT / "testbed/kubeflow-crds.yaml"


class Process:
    def __init__(self, log, *command, env=None):
        self.log, self._command, self._env = log, list(map(str, command)), env
        self.start()

    def start(self):
        with self.log.open("ab") as file:
            self._process = subprocess.Popen(self._command, stdout=file, stderr=file, env=self._env)
        self.pid = self._process.pid
        return self

    @property
    def exit_code(self):
        return self._process.poll()

    def wait_for(self, url, **options):
        def answers():
            assert self.exit_code is None, self.log.read_text()[-3000:]
            try:
                return httpx.get(url, verify=False, **options).is_success
            except httpx.TransportError:
                return False

        eventually(answers, url)
        return self

    def kill(self):
        self._process.kill()
        self._process.wait()


def serve(respond, tls=None):
    """Answers every GET with `respond(path)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(respond(self.path).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def serve_silence(stack):
    """Accepts connections and never answers. Returns the port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                while self.request.recv(2**16):
                    pass

    server = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    return server.server_address[1]


def s3_environment(url):
    keys = {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "reader-secret"}
    return keys | {"AWS_ENDPOINT_URL": url, "AWS_EC2_METADATA_DISABLED": "true"}


def start_s3(folder, stack, files):
    """Starts MinIO with these files, whose paths begin with their bucket. Returns its URL."""
    address = f"127.0.0.1:{free_port()}"
    key, secret, url, _ = s3_environment(f"http://{address}").values()
    settings = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    flags = ["--address", address, "--certs-dir", folder / "certs", "--quiet"]
    server = Process(folder / "minio.log", "minio", "server", *flags, folder / "s3", env=os.environ | settings)
    stack.callback(server.kill)
    server.wait_for(f"{url}/minio/health/cluster")
    store = fsspec.filesystem("s3", key=key, secret=secret, endpoint_url=url)
    for bucket in {path.partition("/")[0] for path in files}:
        store.mkdir(bucket)
    store.pipe(files)
    return url


class Kubectl:
    def __init__(self, kubeconfig=None):
        self.env = os.environ | ({"KUBECONFIG": str(kubeconfig)} if kubeconfig else {})

    def run(self, *command, given=None, check=True):
        done = subprocess.run(list(map(str, command)), input=given, env=self.env, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    def __call__(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options).stdout

    def apply(self, namespace, manifest, *flags, check=True):
        return self.run("kubectl", "apply", "-n", namespace, "-f", "-", *flags, given=json.dumps(manifest), check=check)

    def get(self, *arguments):
        return json.loads(self("get", *arguments, "-o", "json"))


class ControlPlane:
    """Runs etcd, an API server and a controller manager, and installs a Spark operator's CRDs and the chart."""

    def __init__(self, folder, stack, chart=CHART, crds=KUBEFLOW_CRDS):
        self.folder, self.key = folder, folder / "accounts.key"
        self.url, token = f"https://127.0.0.1:{(port := free_port())}", secrets.token_hex(16)
        self.certificate = folder / "certs" / "apiserver.crt"
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        subprocess.run(["openssl", "genrsa", "-out", self.key, "2048"], check=True, capture_output=True)
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))

        def start(name, **flags):
            options = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
            process = Process(folder / f"{name}.log", name, *options)
            stack.callback(process.kill)
            return process

        start(
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
        ).wait_for(f"{etcd}/health")
        self._headers = headers = {"Authorization": f"Bearer {token}"}
        self.api_server = start(
            "kube-apiserver",
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            secure_port=port,
            etcd_servers=etcd,
            feature_gates="WatchList=false",  # it needs a newer etcd than conda-forge has
            cert_dir=self.certificate.parent,
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            disable_admission_plugins="TaintNodesByCondition,ServiceAccount",
            enable_admission_plugins="OwnerReferencesPermissionEnforcement",
            service_cluster_ip_range="10.96.0.0/24",
            service_account_issuer=self.url,
            service_account_key_file=self.key,
            service_account_signing_key_file=self.key,
        ).wait_for(f"{self.url}/readyz", headers=headers)
        self.kubeconfig = self.kubeconfig_for("admin", token)
        self.kubectl = Kubectl(self.kubeconfig)
        self.http = stack.enter_context(httpx.Client(base_url=self.url, headers=headers, verify=False, timeout=60))
        self._install(chart, crds)
        start(
            "kube-controller-manager",
            kubeconfig=self.kubeconfig,
            secure_port=0,
            leader_elect="false",
            controllers="garbagecollector,resourcequota,namespace,clusterrole-aggregation",
        )

    def stream(self, method, path, body=None, headers=None):
        """Has its own connection. If another thread closed that, OpenSSL would read on from whatever reuses its fd."""
        headers = self._headers if headers is None else headers
        return httpx.stream(method, self.url + path, content=body, headers=headers, verify=False, timeout=None)

    def start_api_server(self):
        self.api_server.start().wait_for(f"{self.url}/readyz", headers=self._headers)

    def kubeconfig_for(self, user, token, url=None):
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [
                {"name": "test", "cluster": {"server": url or self.url, "certificate-authority": str(self.certificate)}}
            ],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }
        path = self.folder / f"{user}.kubeconfig"
        path.write_text(yaml.safe_dump(config))
        return path

    def helm_upgrade(self, *flags, chart=CHART):
        """Installs or upgrades the release, then points the webhook's Service at the operator on loopback."""
        release = ["sparktune", chart, "-n", "sparktune", "--create-namespace", "--set", "webhook.enabled=true"]
        self.kubectl.run("helm", "upgrade", "--install", *release, *flags)
        outside = {
            "spec": {"type": "ExternalName", "externalName": "localhost", "ipFamilies": None, "ipFamilyPolicy": None}
        }
        self.kubectl("patch", "service", "sparktune-webhook", "-n", "sparktune", "-p", json.dumps(outside))
        hooks = self.kubectl.get("mutatingwebhookconfiguration", "sparktune-webhook")["webhooks"]
        port = [
            {"op": "add", "path": f"/webhooks/{number}/clientConfig/service/port", "value": self.webhook_port}
            for number in range(len(hooks))
        ]
        self.kubectl(
            "patch", "mutatingwebhookconfiguration", "sparktune-webhook", "--type=json", "-p", json.dumps(port)
        )

    def _install(self, chart, crds):
        if crds:
            self.kubectl("create", "-f", crds)
        self.webhook_port = free_port()
        self.helm_upgrade(chart=chart)
        self.wait_for_crds()

    def wait_for_crds(self):
        # kubectl fails, and does not wait, while a new CRD has no conditions at all.
        wait = ["kubectl", "wait", "--for=condition=Established", "crd", "--all"]
        eventually(lambda: not self.kubectl.run(*wait, check=False).returncode, "the CRDs")


class Operator:
    """Runs under a Helm release's own service account, with the config that the release wrote."""

    started: ClassVar = []

    def __init__(self, plane, release="sparktune", url=None, command=(SPARKTUNE,), environment=(), **overrides):
        self._plane, self._release, self._url, self._command = plane, release, url, command
        self._name = f"{release}-{secrets.token_hex(3)}"
        self._env = os.environ | dict(environment) | {"KUBECONFIG": str(self.new_token())}
        config = json.loads(plane.kubectl.get("configmap", release, "-n", "sparktune")["data"]["config.json"])
        self.config = config | {"bindAddress": "127.0.0.1", "healthPort": free_port(), "metricsPort": free_port()}
        if "webhook" in config:
            self.config["webhook"]["port"] = plane.webhook_port
        self._path, self.log = plane.folder / f"{self._name}.json", plane.folder / f"{self._name}.log"
        self.start(**overrides)
        self.started.append(self)

    def new_token(self):
        self.token = self._plane.kubectl("create", "token", self._release, "-n", "sparktune", "--duration=3h").strip()
        return self._plane.kubeconfig_for(self._name, self.token, self._url)

    def start(self, **overrides):
        self.config |= overrides
        self._path.write_text(json.dumps(self.config))
        self.process = Process(self.log, *self._command, "operator", "--config", self._path, env=self._env)
        self.process.wait_for(f"http://127.0.0.1:{self.config['healthPort']}/healthz")

    def kill(self):
        self.process.kill()

    def state(self):
        """Returns the end of its log, with the stack of each of its threads. It is empty once it has been killed."""
        if (code := self.process.exit_code) is None:
            os.kill(self.process.pid, signal.SIGUSR1)
            time.sleep(0.5)
        return "" if code == -signal.SIGKILL else f"exit code {code}\n{self.log.read_text()[-30_000:]}"

    def metrics(self):
        return httpx.get(f"http://127.0.0.1:{self.config['metricsPort']}/metrics").text

    def count(self, metric):
        return sum(float(line.rpartition(" ")[2]) for line in self.metrics().splitlines() if line.startswith(metric))


LOADS = {"a": (2, 1, 0.5), "b": (6, 3, 1.5)}
"""The load averages of two four-core nodes, over 1, 5 and 15 minutes."""


def start_prometheus(folder, stack, history=""):
    """Starts a Prometheus that scrapes two scripted node-exporters. `history` adds samples that have timestamps."""

    def exported(path):
        lines = [f"node_load{minutes} {load}" for minutes, load in zip((1, 5, 15), LOADS[path[1:]], strict=True)]
        lines += [f'node_cpu_seconds_total{{cpu="{cpu}",mode="idle"}} {time.monotonic() / 2}' for cpu in range(4)]
        return "\n".join(lines) + "\n" + (history if path == "/a" else "")

    exporter = serve(exported)
    stack.callback(exporter.shutdown)
    targets = [
        {"targets": [f"127.0.0.1:{exporter.server_port}"], "labels": {"__metrics_path__": f"/{node}", "instance": node}}
        for node in LOADS
    ]
    url = scraping(folder, stack, targets)
    query = f"{url}/api/v1/query?query=node_load15"
    eventually(lambda: len(httpx.get(query).json()["data"]["result"]) == len(LOADS), "the first scrapes")
    return url


def scraping(folder, stack, targets):
    """Starts a Prometheus that scrapes `targets`, and returns its URL."""
    config = {
        "global": {"scrape_interval": "500ms"},
        "scrape_configs": [{"job_name": "node", "honor_labels": True, "static_configs": targets}],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    flags = [
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ]
    process = Process(folder / "prometheus.log", "prometheus", *flags)
    stack.callback(process.kill)
    process.wait_for(f"http://{address}/-/ready")
    return f"http://{address}"
