"""`init` and `plan` on spark-submit commands, scripts and conf files."""

import json
import shlex

import pytest
from typer.testing import CliRunner

from sparktune.cli.main import app

COMMAND = (
    "spark-submit --master k8s://https://cluster:6443 --deploy-mode cluster --name 'Orders 2026-01-02' "
    "--executor-memory 8g --conf spark.executor.memory=2g --num-executors=6 -c spark.kubernetes.namespace=sales "
    "--conf 'spark.app.note=a #1; b' --conf spark.kubernetes.container.image=apache/spark:3.5.7 "
    "--class 'example.Orders$Main' s3a://jobs/orders.jar --name theirs --db-pw hunter2222"
)
CONF = {"spark.app.name": "Orders 2026-01-02", "spark.executor.memory": "8g", "spark.executor.instances": "6"}


def run(*arguments, **options):
    return json.loads(CliRunner().invoke(app, list(map(str, arguments)), **options).stdout)


@pytest.fixture
def read(tmp_path):
    def read(command, text, *flags, encoding="utf-8"):
        (file := tmp_path / "my spark-submit notes.sh").write_bytes(text.encode(encoding))
        return run(command, file, "--json", *flags)

    return read


def test_a_command_becomes_a_template_with_the_settings_that_spark_would_use():
    job = run("init", "--json", "--", *shlex.split(COMMAND))
    template = job["spec"]["workload"]["template"]
    assert job["metadata"] == {"name": "orders", "namespace": "sales"}
    assert template["sparkConf"] == CONF | {"spark.app.note": "a #1; b"}
    assert (template["type"], template["sparkVersion"], template["mainClass"]) == (
        "Scala",
        "3.5.7",
        "example.Orders$Main",
    )
    assert template["arguments"] == ["--name", "theirs", "--db-pw", "hunter2222"]
    assert run("init", "--json", COMMAND) == job
    assert run("plan", "-", "--json", input=json.dumps(job))["baseline"]["cores"] == 7


@pytest.mark.parametrize(
    ("script", "encoding"),
    [
        (COMMAND, "utf-8"),
        (f"#!/bin/sh\r\n# Don't edit.\r\nset -e\r\n{COMMAND} # why not\r\necho done\r\n", "utf-8-sig"),
        (COMMAND.replace(" --", " \\\n    --") + " 2>&1 | tee log\n", "utf-16"),
        (f'echo spark-submit starts\ncd /x && exec "$SPARK_HOME"/bin/{COMMAND} > "$LOG"; exit', "utf-8"),
        (COMMAND.replace("k8s://https://cluster:6443", '"k8s://$API"'), "utf-8"),
    ],
)
def test_a_script_gives_the_same_however_it_is_written(read, script, encoding):
    assert read("init", script, encoding=encoding) == run("init", "--json", COMMAND)


def test_plan_hides_secrets_and_gives_flags_that_beat_the_commands_own(read):
    report = read("plan", COMMAND, "--set", "spark.executor.instances=2", "--set", "spark.sql.shuffle.partitions=50")
    assert "hunter2222" not in str(report)
    pasted = COMMAND.replace("s3a://jobs", f"{report['flags']} s3a://jobs")
    conf = read("init", pasted)["spec"]["workload"]["template"]["sparkConf"]
    assert (conf["spark.executor.instances"], conf["spark.sql.shuffle.partitions"]) == ("2", "50")


@pytest.mark.parametrize(
    "text",
    [
        "# kind: defaults\nspark.executor.memory 4g\n",
        "spark.executor.memory=4g  ",
        "\ufeffspark.executor.memory\t4g\r\n",
        "# Ours\rspark.executor.memory 4g\r",
    ],
)
def test_a_conf_file_is_planned_and_its_job_says_what_it_lacks(read, text):
    report = read("plan", text)
    assert report["parameters"]["spark.executor.memory"]["baseline"] == "4096m" and report["baseline"]["cores"] == 3
    job = read("init", text)
    assert "mainApplicationFile" in run("plan", "-", "--json", input=json.dumps(job))["error"]


def test_a_properties_file_loses_to_the_command_and_one_of_two_commands_is_chosen(read, tmp_path):
    (tmp_path / "own.conf").write_text("spark.executor.cores 3\nspark.executor.instances 9\n")
    script = "spark-submit a.py\nspark-submit --conf spark.executor.instances=5 --properties-file own.conf b.py\n"
    assert "--name: a, b" in read("plan", script)["error"]
    assert read("plan", script, "--name", "b")["baseline"]["cores"] == 16


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("spark-submit job.py $DATE", "shell variable"),
        ("spark-submit --num-executors ${count} job.py", "shell variable"),
        ("spark-submit job.py '{{ ds }}'", "unrendered"),
        ("spark-submit --executor-memroy 4g job.py", "--executor-memroy"),
        ("spark-submit --conf hunter2222 job.py", "KEY=VALUE"),
        ("spark-submit --num-executors 4", "names no jar"),
        ("spark-submit --executor-memory lots job.py", "spark.executor.memory"),
        ("spark-submit --name 'hunter2222 job.py", "closing quotation"),
        ("spark-submit --properties-file absent.conf job.py", "absent.conf"),
        ("export SPARK_EXECUTOR_MEMORY=4g\n", "no spark-submit command"),
    ],
)
def test_bad_input_is_told_the_cause(read, text, cause):
    error = read("plan", text)["error"]
    assert cause in error and "hunter2222" not in error
