"""Tests `sparktune tune` on real Spark."""

import json
import signal
import subprocess
import time

import psutil
import yaml

from sparktune.backends import local
from testbed import SPARKTUNE, eventually

SCRIPT = """
import os, pathlib, sys, time
from pyspark import SparkContext

conf = SparkContext().getConf()
seen = repr(conf.get("spark.note")), conf.get("spark.sql.shuffle.partitions")
with open("runs.txt", "a") as runs:
    print(os.getpid(), sys.argv[1], os.environ["STAGE"], *seen, sep="|", file=runs)
while pathlib.Path("hold").exists():
    time.sleep(0.1)
"""
NOTE = "a = b\nspark.evil é \\ $(x)"


def write_job(folder, script=SCRIPT, steps=1, **workload):
    (folder / "job.py").write_text(script)
    workload = {
        "template": {"mainApplicationFile": "job.py", "arguments": ["production"], "sparkConf": {"spark.note": NOTE}},
        "safeToRerun": True,
        "trialOverrides": {"arguments": ["out/${trial}"], "env": {"STAGE": "tuning"}},
    } | workload
    spec = {"workload": workload, "budget": {"steps": steps}}
    job = {"apiVersion": "sparktune.dev/v1alpha1", "kind": "SparkTuningJob", "metadata": {"name": "own"}, "spec": spec}
    (folder / "job.yaml").write_text(yaml.safe_dump(job))


def start(folder):
    command = [SPARKTUNE, "tune", "job.yaml", "--json", "--models", "models"]
    # A shell that runs the tests in the background has them ignore Ctrl-C.
    return subprocess.Popen(
        command,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def tune(folder):
    process = start(folder)
    return json.loads(process.communicate()[0]), process.returncode


def test_a_users_script_is_tuned_and_resumes_after_ctrl_c(tmp_path):
    write_job(tmp_path)
    runs, hold = tmp_path / "runs.txt", tmp_path / "hold"
    hold.touch()
    first = start(tmp_path)
    pid = int(eventually(lambda: runs.exists() and runs.read_text(), "the baseline to start").split("|")[0])
    assert tune(tmp_path)[0]["reason"] == "AlreadyRunning"
    first.send_signal(signal.SIGINT)
    assert "resume" in first.communicate()[1] and first.returncode == 130
    eventually(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie", "Spark to end")
    hold.unlink()

    report, code = tune(tmp_path)
    trials, lines = report["trials"], [line.split("|") for line in runs.read_text().splitlines()]
    assert code == 0 and report["verdict"]
    assert (trials[0]["outcome"], trials[1]["repeats"], trials[1]["outcome"]) == ("Interrupted", 0, "Succeeded")
    for trial, line in zip(trials[:3], lines, strict=False):
        partitions = trial["settings"].get("spark.sql.shuffle.partitions", "None")
        assert line[1:] == [f"out/{trial['name']}", "tuning", repr(NOTE), partitions]
    assert any(trial["role"] == "Step" and trial["settings"] for trial in trials)
    assert json.loads((tmp_path / "own-tuned/conf.json").read_text()) == report["conf"]

    assert tune(tmp_path)[0] == report and len(runs.read_text().splitlines()) == len(lines)
    write_job(tmp_path, SCRIPT + "\n# edited")
    assert tune(tmp_path)[0]["reason"] == "JobChanged"


def test_a_script_that_fails_is_reported_and_can_be_mended_in_place(tmp_path):
    write_job(tmp_path, "raise ValueError('no such input')", steps=0)
    report, code = tune(tmp_path)
    assert (code, report["reason"]) == (1, "JobError") and "ValueError: no such input" in report["message"]
    write_job(tmp_path, "pass", steps=0)
    assert tune(tmp_path)[0]["verdict"] == "NoImprovement"


def test_nothing_runs_without_safe_to_rerun(tmp_path):
    write_job(tmp_path, safeToRerun=False)
    assert tune(tmp_path)[0]["reason"] == "NotSafeToRerun"
    assert not (tmp_path / "runs.txt").exists()


def test_a_jobs_own_short_processes_do_not_pass_for_neighbours():
    def neighbours(script):
        with subprocess.Popen(["sh", "-c", script]) as process:
            meter = local._CpuMeter(process.pid)
            while process.poll() is None:
                meter.sample()
                time.sleep(0.05)
            return meter.shares()[1]

    assert neighbours("sleep 0.5; true") is not None
    assert neighbours("for n in $(seq 40); do sleep 0.04; done") is None
