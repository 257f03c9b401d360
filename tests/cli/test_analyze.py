"""`sparktune analyze`, from a folder of logs to what it prints."""

import json
import re
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from sparktune.api.job import JobSpec
from sparktune.cli.main import app
from sparktune.fleet.runs import SCHEDULE_LABEL
from sparktune.spark.prices import Prices
from testbed import ROOT
from testbed import spark_events as events
from testbed.scheduled_run import StagePlan, run_events
from tests.cli.test_report import CHROMIUM, MARKUP, browser

BUSY = [StagePlan([10] * 40, operators=["HadoopRDD"])]


def log(folder, name="job", day=0, stages=BUSY, **run):
    path = folder / f"spark-{len(list(folder.iterdir()))}"
    path.write_bytes(b"".join(map(events.line, run_events(stages, name=name, day=day, **run))))
    return path


def analyze(*arguments):
    return CliRunner().invoke(app, ["analyze", *map(str, arguments)])


def jobs(*arguments):
    result = analyze(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["jobs"]


def test_runs_are_grouped_and_the_dearest_waste_comes_first(tmp_path):
    for day in range(3):
        log(tmp_path, f"nightly-2026-03-0{day + 1}", day, executors=80)
        log(tmp_path, "healthy", day, [StagePlan([1000] * 40)])
    log(tmp_path, "weekly", executors=100)
    nightly, weekly, healthy = jobs(tmp_path)
    assert [job["name"] for job in (nightly, weekly, healthy)] == ["nightly", "weekly", "healthy"]
    assert (nightly["runs"], nightly["tasks"], nightly["conf"]) == (3, 120, {"spark.executor.instances": "40"})
    assert nightly["coreHours"] == pytest.approx(3 * 81 * 10 / 3600)
    assert nightly["cost"] == pytest.approx(nightly["coreHours"] * (0.04 + 0.005 * 1408 / 1024), rel=1e-4)
    assert nightly["saving"] == pytest.approx(nightly["cost"] * 40 / 81, rel=0.03)
    assert [finding["kind"] for finding in nightly["findings"] if finding["change"]] == ["idle-executors"]
    assert nightly["predicted"]["low"] < 10 < nightly["predicted"]["high"]
    assert (healthy["findings"], healthy["conf"], healthy["saving"]) == ([], {}, 0)
    assert jobs(tmp_path, "--core-hour", 1, "--gib-hour", 0)[0]["cost"] == pytest.approx(nightly["coreHours"])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["etl_20260301", "etl_20260302"], ["etl"]),
        (["etl 2026-03-01T02:00:00+00:00", "etl 2026-03-02T02:00:00+00:00"], ["etl"]),
        (["load (2026/03/01) eu", "load (2026/03/02) eu"], ["load eu"]),
        (["etl-1772330400123456789", "etl-1772416800987654321"], ["etl"]),
        (["etl-3f2a9c1e-1b2c-4d5e-8f90-a1b2c3d4e5f6", "etl-9c1e3f2a-1b2c-4d5e-8f90-a1b2c3d4e5f6"], ["etl"]),
        (["etl-k3x9q2mz", "etl-p7wz1r4t"], ["etl"]),
        (["q1-10g", "q2-10g", "q1-80g", "load-s3backup"], ["load-s3backup", "q1-10g", "q1-80g", "q2-10g"]),
    ],
)
def test_a_name_loses_what_is_particular_to_one_run(tmp_path, names, expected):
    for day, name in enumerate(names):
        log(tmp_path, name, day)
    assert sorted(job["name"] for job in jobs(tmp_path)) == expected


def test_namespaces_and_shapes_tell_jobs_of_one_name_apart(tmp_path):
    for day, stages in enumerate([BUSY, BUSY, [StagePlan([1] * 4), StagePlan([1] * 4, [0])]]):
        log(tmp_path, "arrow-spark", day, stages)
    for day, namespace in enumerate("ab"):
        log(tmp_path, "etl", day, conf={"spark.kubernetes.namespace": namespace})
    found = sorted((job["name"], job.get("namespace", ""), job["runs"]) for job in jobs(tmp_path))
    assert found == [("arrow-spark", "", 1), ("arrow-spark", "", 2), ("etl", "a", 1), ("etl", "b", 1)]


def test_waste_that_has_been_mended_is_not_advised_on(tmp_path):
    log(tmp_path, day=0, executors=100)
    log(tmp_path, day=1, executors=10)
    [job] = jobs(tmp_path)
    assert (job["runs"], job["conf"], job["saving"]) == (2, {}, 0)


def test_it_predicts_what_is_asked_and_says_what_it_cannot(tmp_path):
    path = log(tmp_path)
    assert jobs(path, "--predict", "spark.executor.instances=2")[0]["predicted"]["seconds"] == pytest.approx(195, abs=6)
    assert jobs(path, "--input-scale", 3)[0]["predicted"]["seconds"] == pytest.approx(300, abs=6)
    asked = ("spark.executor.memory=512m", "spark.locality.wait=0s", "spark.dynamicAllocation.maxExecutors=9")
    notes = " ".join(jobs(path, *(f"--predict={each}" for each in asked))[0]["notes"])
    assert "spark.executor.memory is not safe" in notes and "effect of spark.locality.wait" in notes
    assert "maxExecutors has no effect" in notes


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ("spark.executor.instance=3", "did you mean spark.executor.instances?"),
        ("spark.executor.instances", "takes KEY=VALUE"),
        ("spark.executor.instances=many", "expected a whole number"),
        ("spark.executor.instances=0", "within 1 to"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, setting, error):
    result = analyze(log(tmp_path), "--predict", setting)
    assert result.exit_code == 1 and error in result.stderr


def test_a_bad_file_is_named_and_stops_nothing(tmp_path):
    log(tmp_path)
    bad_setting = log(tmp_path, "other", conf={"spark.executor.memory": "1.5g"})
    (notes := tmp_path / "notes.txt").write_text("not a log")
    document = json.loads(analyze(tmp_path, "--json").stdout)
    reasons = {each["path"]: each["reason"] for each in document["skipped"]}
    assert len(document["jobs"]) == 1 and reasons.keys() == {str(bad_setting), str(notes)}
    assert "spark.executor.memory" in reasons[str(bad_setting)]
    assert f"{notes}: it is not a Spark event log" in analyze(tmp_path).stdout
    assert analyze(notes).exit_code == analyze(tmp_path / "missing").exit_code == 1


def test_it_ends_with_the_settings_and_the_job_that_would_prove_them(tmp_path):
    log(tmp_path, executors=80, conf={SCHEDULE_LABEL: "nightly", "spark.kubernetes.namespace": "etl"})
    step = analyze(tmp_path).stdout.partition("Next step")[2]
    assert "--conf spark.executor.instances=40" in step
    manifest = yaml.safe_load(step[step.index("apiVersion") :])
    spec = JobSpec.parse(manifest["spec"])
    assert manifest["metadata"] == {"name": "nightly", "namespace": "etl"} and spec.objective.minimize == "cost"
    assert spec.workload.application_ref.kind == "ScheduledSparkApplication"


def test_no_secret_is_shown_and_a_name_cannot_steer_the_terminal(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    conf = {"spark.hadoop.fs.s3a.secret.key": "hunter2-a", "spark.executor.extraJavaOptions": "-Ddb=hunter2-b"}
    log(logs, "load jdbc:mysql://db?password=hunter2-c \x1b[2J[red]", executors=80, conf=conf)
    printed = analyze(logs, "-o", tmp_path / "page.html").stdout
    everything = printed + analyze(logs, "--json").stdout + (tmp_path / "page.html").read_text()
    assert "hunter2" not in everything and "\x1b" not in everything and r"\x1b[2J[red]" in printed


def test_the_page_replaces_only_an_earlier_one(tmp_path):
    path, page = log(tmp_path), tmp_path / "page.html"
    assert analyze(path, "-o", page).exit_code == analyze(path, "-o", page).exit_code == 0
    assert not re.search(r'src=|href="[^#]|url\(|@import|<script', page.read_text())
    before = path.read_bytes()
    assert analyze(path, "-o", path).exit_code == 1 and path.read_bytes() == before


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_in_a_browser_a_jobs_name_stays_text_and_the_page_follows_the_theme(tmp_path):
    analyze(log(tmp_path, MARKUP, executors=80), "-o", tmp_path / "report.html")
    page = browser(tmp_path, "--dump-dom", f"--screenshot={tmp_path}/light.png")
    assert not re.search("<(img|script)", page) and "&lt;img src=x" in page and page.count('class="mark"') > 5
    browser(tmp_path, "--blink-settings=preferredColorScheme=0", f"--screenshot={tmp_path}/dark.png")
    assert (tmp_path / "light.png").read_bytes() != (tmp_path / "dark.png").read_bytes()


def test_the_default_prices_are_the_charts():
    chart = yaml.safe_load((ROOT / "charts/sparktune/values.yaml").read_text())["prices"]
    assert Prices(chart["coreHour"], chart["gibHour"]) == Prices()


def test_the_readmes_example_finds_real_runs_faults_with_no_torch_spark_or_cluster_client():
    blocked = "import sys; sys.modules.update(torch=None, pyspark=None, kubernetes=None)"
    command = [sys.executable, "-c", f"{blocked}; from sparktune.cli.main import app; app()"]
    printed = subprocess.run(
        [*command, "analyze", ROOT / "examples/event-logs", "--json"], capture_output=True, check=True
    )
    found = {job["name"]: job["conf"] for job in json.loads(printed.stdout)["jobs"]}
    assert found == {
        "shipments": {"spark.sql.autoBroadcastJoinThreshold": "10m"},
        "sessions": {"spark.sql.shuffle.partitions": "200"},
        "price-bands": {"spark.driver.memory": "1472m"},
        "hot-customer": {},
    }
