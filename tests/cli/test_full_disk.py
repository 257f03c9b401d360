"""Runs every command that writes files on a full disk, which a limit on file size simulates."""

import json
import resource
import subprocess
from pathlib import Path

import pytest
import yaml

from sparktune import files
from testbed import ROOT, SPARKTUNE, free_port
from tests.cli.test_model import HEADER, rows, sparktune, train
from tests.cli.test_report import JOBS, report, tuned
from tests.cli.test_tune import tune, write_job


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "lock" not in path.name}


def refused(folder, *command, room=64):
    done = subprocess.run(
        [SPARKTUNE, *command, "--json"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert "File too large" in json.loads(done.stdout)["error"]
    return json.loads(done.stdout)["error"]


def check_nothing_changes(folder, *command, naming):
    before = contents(folder)
    assert naming in refused(folder, *command)
    assert contents(folder) == before


def test_models_are_kept(tmp_path):
    here = "--local", "--models", tmp_path / "models"
    for name in ("a", "b"):
        train(tmp_path, "\n".join([HEADER, *rows(3, name)]), "--output", tmp_path / name)
    sparktune("import", tmp_path / "a", *here)
    check_nothing_changes(tmp_path, "model", "import", "b", *here, naming="default.json")
    check_nothing_changes(tmp_path, "model", "export", "-o", "new.yaml", *here, naming="new.yaml")
    check_nothing_changes(tmp_path, "model", "train", "runs.csv", "-o", "new.yaml", naming="new.yaml")


def test_an_earlier_report_is_kept(tmp_path):
    tuned(tmp_path, JOBS["50% less time"])
    report(tmp_path)
    check_nothing_changes(tmp_path, "report", "--local", ".", "-o", "report.html", naming="report.html")


@pytest.mark.parametrize("theirs", ["workers 4\n" * 20, "workers 4\n"], ids=["the original", "the state"])
def test_control_keeps_the_servers_config_whole(tmp_path, theirs):
    (tmp_path / "web.template").write_text("workers ${workers}\n")
    (tmp_path / "web.conf").write_text(theirs)
    tier = {"name": "web", "template": "web.template", "config": "web.conf", "reload": ["true"]}
    spec = {
        "prometheus": {"url": f"http://127.0.0.1:{free_port()}"},
        "histogram": "latency",
        "bounds": {"soft": 1, "hard": 2},
        "tiers": [tier | {"parameters": {"workers": {"min": 1, "max": 9, "start": 4}}}],
    }
    (tmp_path / "control.yaml").write_text(yaml.safe_dump(spec))
    before = contents(tmp_path)
    refused(tmp_path, "control", "control.yaml", "--periods=0")
    after = contents(tmp_path)
    assert after.pop(tmp_path / ".web.conf.original", theirs.encode()) == theirs.encode() and after == before


def test_a_tuning_stops_and_resumes_and_blames_no_run(tmp_path):
    write_job(tmp_path, "print('x' * 3_000_000)", steps=0)
    command = "tune", "job.yaml", "--models", "models"
    check_nothing_changes(tmp_path, *command, naming="state.json")
    assert "0.log" in refused(tmp_path, *command, room=2**20)
    finished = tune(tmp_path)[0]
    assert [trial["outcome"] for trial in finished["trials"][:2]] == ["Interrupted", "Succeeded"]
    check_nothing_changes(tmp_path, *command, naming="own-tuned")


def test_files_that_belong_together_change_together(tmp_path):
    (tmp_path / "conf.json").write_text("old")
    with pytest.raises(OSError, match=r"patch\.yaml"):
        files.write_together({tmp_path / "conf.json": "new", tmp_path / "gone" / "patch.yaml": "new"})
    assert contents(tmp_path) == {tmp_path / "conf.json": b"old"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("command", ["--help", "plan pagerank.yaml", "plan pagerank.yaml --json", "init gone --json"])
def test_a_full_standard_output_gets_a_message(command):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [SPARKTUNE, *command.split()], cwd=ROOT / "manifests", stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 1 and all(line.startswith("error: ") for line in done.stderr.splitlines()), done.stderr
    assert "No space left on device" in done.stderr
