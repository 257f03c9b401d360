import json
import os
import re
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from sparktune.api.trial import Cause
from sparktune.cli.local_store import State, Summary, write_state
from sparktune.cli.main import app
from sparktune.tuning.result import summarise
from sparktune.tuning.study import Study
from testbed.simulation import Run, plan_for, simulate

CHROMIUM = shutil.which("chromium")
MARKUP = '<img src=x onerror="document.title=1"></td><script>document.body.remove()</script> & {{ 7 * 7 }}'
JOBS = {
    "50% less time": lambda spec: Run(50 if spec.settings else 100),
    "keep the present settings": lambda spec: Run(100),
    "now it completes": lambda spec: Run(50) if spec.settings else Run(9, Cause.EXECUTOR_HEAP),
    "The tuning failed": lambda spec: Run(9, Cause.JOB_ERROR),
}


def tuned(folder, job, text=None):
    study, result = simulate(Study(plan_for(budget={"steps": 4}), []), job)
    status = summarise(study, result)
    if text:
        study.trials[1].status.message = status.changes[0].reason = status.changes[0].after = text
        study.trials[1].spec.settings[text], status.notes = text, [text]
    summary = Summary(name="nightly", objective="duration", message=text or result.message, status=status)
    write_state(folder, State(fingerprint="", trials=study.trials, summary=summary))
    return study, status


def report(folder):
    return CliRunner().invoke(app, ["report", "--local", str(folder), "-o", str(folder / "report.html"), "--json"])


@pytest.mark.parametrize("headline", JOBS)
def test_every_ending_has_its_page(tmp_path, headline):
    study, status = tuned(tmp_path, JOBS[headline])
    assert json.loads(report(tmp_path).stdout)["verdict"] == status.verdict
    page = (tmp_path / "report.html").read_text()
    assert headline in page and page.count("<td>Confirmation") == sum(
        t.spec.role == "Confirmation" for t in study.trials
    )
    assert all(change.key in page for change in status.changes)
    assert not re.search(r"(src|href)=|url\(|@import|<script", page)
    if payback := re.search(r"pays back after</dt><dd>(\d+) runs", page):
        saved = status.baseline.cost - status.best.cost
        assert (int(payback[1]) - 1) * saved < status.spent.cost <= int(payback[1]) * saved
    assert bool(payback) == (status.verdict == "Improved")


def test_it_overwrites_only_an_earlier_report(tmp_path):
    assert "cannot read" in json.loads(report(tmp_path).stdout)["error"]
    tuned(tmp_path, JOBS["50% less time"])
    assert report(tmp_path).exit_code == report(tmp_path).exit_code == 0
    (tmp_path / "report.html").write_text("theirs")
    assert report(tmp_path).exit_code == 1 and (tmp_path / "report.html").read_text() == "theirs"


def browser(tmp_path, *flags):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    quiet += ["--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = [CHROMIUM, "--headless", "--disable-gpu", f"--user-data-dir={tmp_path}/profile", *quiet, *flags]
    return subprocess.run(
        [*command, (tmp_path / "report.html").as_uri()], capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_in_a_browser_users_text_stays_text_and_the_page_follows_the_theme(tmp_path):
    study, _ = tuned(tmp_path, JOBS["50% less time"], MARKUP)
    report(tmp_path)

    page = browser(tmp_path, "--dump-dom", f"--screenshot={tmp_path}/light.png")
    assert not re.search("<(img|script)", page) and page.count("&lt;img src=x") == 7 and "{{ 7 * 7 }}" in page
    assert page.count('class="mark"') == 2 * len(study.trials)
    browser(tmp_path, "--blink-settings=preferredColorScheme=0", f"--screenshot={tmp_path}/dark.png")
    assert (tmp_path / "light.png").read_bytes() != (tmp_path / "dark.png").read_bytes()
