"""Runs every command that talks to a cluster with a broken kubeconfig, or against a silent API server."""

import json
import socket
import sys

import pytest
import yaml
from typer.testing import CliRunner

from sparktune.cli import connection
from sparktune.cli.main import app
from testbed import free_port
from testbed.servers import serve

SECRET = "hunter2"
MODEL = "kind: SparkTuningModel\nmetadata: {name: a}\nspec: {}"
COMMANDS = ["doctor", "watch a", "report a", "apply a", "model export", "model import -"]


def kubeconfig(cluster=None, user=None, **top):
    cluster = {"server": f"https://127.0.0.1:{free_port()}"} | (cluster or {})
    config = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a", "namespace": "shop"}}],
        "clusters": [{"name": "a", "cluster": {key: value for key, value in cluster.items() if value}}],
        "users": [{"name": "a", "user": user or {"token": SECRET}}],
    }
    return yaml.safe_dump(config | top)


def plugin(*command):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command[0], "args": command[1:]}}


BROKEN = {
    "not valid YAML": f"users:\n- token: {SECRET}: [",
    "shape of a kubeconfig": "- a\n- b",
    "shape of": kubeconfig(clusters=3),
    "is empty": "",
    "Expected key user": kubeconfig(users=[{"name": "a", "token": SECRET}]),
    "gone.crt": kubeconfig({"certificate-authority": "gone.crt"}),
    "base64": kubeconfig({"certificate-authority-data": "abcde"}),
    "certificate-authority": kubeconfig({"certificate-authority-data": "YWJj"}),
    "client certificate": kubeconfig(user={"client-certificate-data": "YWJj", "client-key-data": "YWJj"}),
    "gone.token": kubeconfig(user={"tokenFile": "gone.token"}),
    "line break": kubeconfig(user={"token": f"{SECRET}\nx"}),
    "log in first": kubeconfig(user=plugin(sys.executable, "-c", "raise SystemExit('log in first')")),
    "no-such-plugin": kubeconfig(user=plugin("no-such-plugin")),
    "name other": kubeconfig(**{"current-context": "other"}),
    "no server": kubeconfig({"server": None}),
    "server is not": kubeconfig({"server": "https://127.0.0.1:port"}),
    "Is a directory": None,
}


@pytest.fixture
def run(tmp_path):
    def run(command, config):
        path = tmp_path / "kubeconfig"
        path.mkdir(exist_ok=True) if config is None else path.write_text(config)
        env = {"KUBECONFIG": str(path), "KUBERNETES_SERVICE_HOST": None}
        return CliRunner().invoke(app, command.split(), input=MODEL, env=env, catch_exceptions=False)

    return run


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_kubeconfig_gets_its_cause_from_every_command(run, tmp_path, cause):
    settings = tmp_path / "operator.json"
    settings.write_text(json.dumps({"bindAddress": "127.0.0.1", "metricsPort": free_port(), "healthPort": free_port()}))
    for command in [*COMMANDS, f"operator --config {settings}"]:
        done = run(command, BROKEN[cause])
        assert done.exit_code == 1 and "error: the kubeconfig" in done.stderr, command
        assert cause in done.stderr and SECRET not in done.output


def test_an_unknown_context_is_named(run):
    reply = json.loads(run("doctor --context staging --json", kubeconfig()).stdout)
    assert reply["reason"] == "InvalidKubeconfig" and "staging" in reply["error"]


def test_a_chosen_context_needs_no_current_one(run):
    asked = []
    with serve(lambda path: asked.append(path) or "<html>") as server:
        config = kubeconfig({"server": f"http://127.0.0.1:{server.server_port}"}, **{"current-context": ""})
        done = run("watch a --context a", config)
        server.shutdown()
    assert "/namespaces/shop/" in asked[0] and "not a Kubernetes API server" in done.stderr


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_silent_api_server_is_asked_once(run, monkeypatch, command, scheme):
    monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"
        done = run(command, kubeconfig({"server": address}))
        assert done.exit_code == 1 and f"{address} gave no answer" in done.stderr
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
