"""The operator, against a real API server and Prometheus. Spark's runs are scripted."""

import json
import shlex
from contextlib import suppress

import psutil
import pytest
import yaml

from sparktune.spark.documents import merge
from testbed import ROOT, SPARKTUNE, eventually, free_port
from testbed.namespace import job_manifest
from testbed.scripted_spark import Script
from testbed.simulation import APPLICATION

pytestmark = pytest.mark.usefixtures("operator")
PARTITIONS = "spark.sql.shuffle.partitions"
HEAP_FULL = (
    "WARN TaskSetManager: Lost task 0.0 in stage 0.0 (executor 1): java.lang.OutOfMemoryError: Java heap space\n"
)


def fewer_partitions_help(app):
    return Script(100 if app.count(PARTITIONS, 200) >= 200 else 50)


def scheduled(template=APPLICATION):
    return {
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "ScheduledSparkApplication",
        "metadata": {"name": "etl", "labels": {"team": "data", "app.kubernetes.io/instance": "argo-app"}},
        "spec": {"schedule": "@daily", "template": template},
    }


REFERENCE = {"applicationRef": {"kind": "ScheduledSparkApplication", "name": "etl"}, "safeToRerun": True}


def test_a_built_in_workload_is_tuned_confirmed_and_published(team, operator):
    def timed(app):
        line = json.dumps({"seconds": fewer_partitions_help(app).seconds / 4, "checksum": "1"})
        return Script(40, log=f"SPARKTUNE_RESULT {line}\n")

    launched = team.spark.serve(team.name, timed)
    team.kubectl("apply", "-f", ROOT / "manifests/pagerank.yaml")
    team.kubectl("wait", "--for=condition=Ready", "sparktuningjob/pagerank", "--timeout=200s")

    header, row = (line.split() for line in team.kubectl("get", "sparktuningjobs").splitlines())
    assert header == ["NAME", "PHASE", "STEPS", "BASELINE", "BEST", "SPEEDUP", "SAVING", "VERDICT", "AGE"]
    assert row[:6] + row[7:8] == ["pagerank", "Succeeded", "10/10", "25.0s", "12.5s", "2.00x", "Improved"]
    status, trials = team.status("pagerank"), team.trials()
    assert len(launched) == len(trials) == status["trials"] <= status["maxLaunches"]
    assert all(trial["spec"]["load"] == {"mean": [1, 0.5, 0.25], "max": [1.5, 0.75, 0.375]} for trial in trials)
    confirming = [trial["spec"]["origin"] for trial in trials if trial["spec"]["role"] == "Confirmation"]
    assert confirming == ["baseline", "candidate"] * 2
    assert [status[kind]["status"] for kind in ("Ready", "Reconciling", "Stalled", "LoadKnown")] == [
        "True",
        "False",
        "False",
        "True",
    ]
    result = team.config_map("pagerank-tuned")["data"]
    assert int(json.loads(result["conf.json"])[PARTITIONS]) < 200
    baseline, winner = launched[0]["spec"], launched[-1]["spec"]
    deadlines = [spec["driver"].pop("template")["spec"]["activeDeadlineSeconds"] for spec in (baseline, winner)]
    assert (
        86_400 == deadlines[0] > deadlines[1]
        and merge(baseline, yaml.safe_load(result["patch.yaml"])["spec"]) == winner
    )
    assert "def pagerank" in team.config_map(baseline["volumes"][0]["configMap"]["name"])["data"]["hibench.py"]
    assert {"Baseline", "Tuning", "Confirming", "TrialSucceeded"} <= {
        event["reason"] for event in team.list("events", "/api/v1")
    }
    assert (
        f'sparktune_trials_total{{namespace="{team.name}",outcome="Succeeded",role="Baseline"}} 1' in operator.metrics()
    )


def test_without_a_win_the_result_is_the_baseline(team):
    team.tune(lambda app: Script(100))
    status = team.finished()
    assert (status["verdict"], status["Ready"]["status"]) == ("NoImprovement", "True")
    assert "speedup" not in status
    result = team.config_map()["data"]
    assert yaml.safe_load(result["patch.yaml"]) == {}
    assert "spark.executor.memory 4096m\n" in result["spark-defaults.conf"]


def test_training_leaves_a_model_that_the_next_job_starts_from(team):
    team.tune(fewer_partitions_help, training={"trials": 6}, budget={"steps": 1}, strategy="deepcat", parallelism=3)
    assert team.finished()["prior"] == {"runs": 0, "weights": False}
    assert [trial["spec"]["origin"] for trial in team.trials()[1:8]] == ["random"] * 6 + ["td3"]
    runs = team.list("sparktuningmodels")[0]["spec"]["runs"]
    assert runs == len(team.trials())
    team.kubectl("delete", "sparktuningjob", "nightly")
    team.tune(fewer_partitions_help, "second", budget={"steps": 1})
    status = team.finished("second")
    assert (status["prior"], status["verdict"]) == ({"runs": runs, "weights": True}, "Improved")
    assert team.list("sparktuningmodels")[0]["spec"]["runs"] == runs + status["trials"]


def test_parallelism_runs_training_trials_together_and_no_more(team):
    launched = team.tune(
        lambda app: Script(1, "RUNNING") if launched else Script(500), training={"trials": 5}, parallelism=3
    )
    team.until(lambda status: status["trials"] == 4 and len(launched) == 4)
    team.spark.play(launched[2], Script(400))
    team.until(lambda status: status["trials"] == 5 and len(launched) == 5)
    assert sum("outcome" not in trial.get("status", {}) for trial in team.trials()) == 3


def test_the_source_is_read_once_never_changed_and_patched_only_by_apply(team):
    team.apply(scheduled())
    overrides = {"arguments": ["--out", "s3a://scratch/${trial}"], "env": {"STAGE": "tuning"}}
    launched = team.tune(
        lambda app: fewer_partitions_help(app) if launched else Script(state=None),
        workload=REFERENCE | {"trialOverrides": overrides},
    )
    eventually(lambda: launched, "the baseline")
    team.apply(scheduled(APPLICATION | {"image": "spark:edited"}))
    edited = team.kubectl("get", "scheduledsparkapplication", "etl", "-o", "json")
    team.spark.play(launched[0], Script(100))
    assert team.finished()["verdict"] == "Improved"
    assert team.kubectl("get", "scheduledsparkapplication", "etl", "-o", "json") == edited
    for app in launched:
        assert app["spec"]["image"] == APPLICATION["image"]
        assert app["spec"]["arguments"] == ["--out", f"s3a://scratch/{app['metadata']['name']}"]
        assert app["metadata"]["labels"]["team"] == "data"
        assert "app.kubernetes.io/instance" not in app["metadata"]["labels"]
    assert "scratch" not in str(team.config_map()["data"])

    def apply(*flags):
        return team.plane.kubectl.run(SPARKTUNE, "apply", "nightly", "-n", team.name, *flags, given="", check=False)

    assert "has changed since it was tuned (its image" in apply("--yes").stderr
    team.kubectl("delete", "configmap", "nightly-tuned")
    refused = apply("--force")
    assert (refused.returncode, f"+    {PARTITIONS}" in refused.stdout, "--yes" in refused.stderr) == (1, True, True)
    assert team.kubectl("get", "scheduledsparkapplication", "etl", "-o", "json") == edited
    assert json.loads(apply("--yes", "--force", "--json").stdout)["applied"]
    template = json.loads(team.kubectl("get", "scheduledsparkapplication", "etl", "-o", "json"))["spec"]["template"]
    assert int(template["sparkConf"][PARTITIONS]) < 200
    assert "already" in apply("--yes").stdout


def test_apply_says_that_a_live_application_will_rerun(team):
    team.apply(scheduled() | {"kind": "SparkApplication", "spec": APPLICATION})
    team.tune(fewer_partitions_help, workload={"applicationRef": {"name": "etl"}, "safeToRerun": True})
    team.finished()
    shown = team.plane.kubectl.run(SPARKTUNE, "apply", "nightly", "-n", team.name, "--dry-run")
    assert "reruns the application" in shown.stderr
    assert json.loads(team.kubectl("get", "sparkapplication", "etl", "-o", "json"))["metadata"]["generation"] == 1


def test_a_job_that_dies_of_memory_is_rescued_once_its_limits_are_raised(team):
    def needs_memory(app):
        enough = int(app.conf["spark.executor.memory"].rstrip("gm")) >= 8192 and app.executors == 4
        return Script(100) if enough else Script(30, "FAILED", HEAP_FULL)

    team.tune(needs_memory, parameters={"spark.executor.instances": {"pinned": True}})
    status = team.finished()
    assert (status["phase"], status["Stalled"]["reason"]) == ("Failed", "LimitsTooTight")
    team.kubectl(
        "patch", "stj", "nightly", "--type=merge", "-p", '{"spec":{"limits":{"memory":"64Gi"},"budget":{"steps":4}}}'
    )
    assert team.finished()["verdict"] == "Rescued"
    assert "spark.executor.memory" in json.loads(team.config_map()["data"]["conf.json"])


def test_a_failing_baseline_stops_at_once_and_leaks_no_secret(team, operator):
    conf = {
        "spark.hadoop.fs.s3a.secret.key": "wJalrXUtnFEMI",
        "spark.app.db": "jdbc:mysql://db/x?user=a&password=hunter2222",
    }
    log = "java.sql.SQLException: login with wJalrXUtnFEMI and hunter2222 was denied\n"
    workload = {"template": APPLICATION | {"sparkConf": conf}, "safeToRerun": True}
    launched = team.tune(lambda app: Script(5, "FAILED", log), workload=workload)
    status = team.finished()
    assert (status["phase"], status["Stalled"]["reason"], len(launched)) == ("Failed", "JobError", 1)
    assert "SQLException: login with *** and *** was denied" in status["Stalled"]["message"]
    visible = [
        status,
        team.trials(),
        team.list("events", "/api/v1"),
        team.list("configmaps", "/api/v1"),
        operator.log.read_text(),
    ]
    assert not [secret for secret in ("wJalrXUtnFEMI", "hunter2222") if secret in str(visible)]


def test_an_executor_that_is_gone_at_once_still_stops_its_trial_as_out_of_memory(team):
    launched = team.tune(
        lambda app: Script(1, "RUNNING", lost_executor_code=52) if launched else Script(100), budget={"steps": 1}
    )
    team.finished()
    assert team.trials()[1]["status"]["cause"] == "ExecutorHeapFull"
    eventually(lambda: not team.applications(), "the stopped run to be deleted")


def test_a_run_far_past_the_best_is_stopped(team):
    launched = team.tune(lambda app: Script(250, "RUNNING") if launched else Script(100), budget={"steps": 1})
    team.finished()
    status = team.trials()[1]["status"]
    assert (status["outcome"], status["seconds"] >= 250) == ("TooSlow", True)


def test_an_evicted_run_is_repeated(team):
    launched = team.tune(
        lambda app: Script(100) if launched else Script(20, "FAILED", evicted=True), budget={"steps": 0}
    )
    assert team.finished()["baseline"]["seconds"] == 100
    first, second = team.trials()
    assert (first["status"]["cause"], second["spec"]["repeats"]) == ("DriverPreempted", 0)
    assert first["status"]["coreHours"] > 0


@pytest.mark.parametrize("budget", [{"time": "9s"}, {"coreHours": 0.03}])
def test_a_budget_stops_a_running_trial(team, budget):
    team.tune(lambda app: Script(1, "RUNNING"), budget=budget)
    assert team.finished()["Stalled"]["reason"] == "BudgetSpent"
    eventually(lambda: not team.applications(), "the run to be deleted")


def test_an_unwatched_namespace_is_named_as_the_cause(team):
    team.tune(lambda app: Script(state=None))
    assert "jobNamespaces" in team.reason("NotPickedUp")["Stalled"]["message"]


def test_suspending_stops_the_run_and_the_clock_and_resuming_goes_on(team):
    launched = team.tune(lambda app: fewer_partitions_help(app) if launched else Script(1, "RUNNING"))
    eventually(lambda: launched, "the baseline")
    team.apply(job_manifest(suspend=True))
    assert "since" not in team.reason("Suspended")["spent"]
    eventually(lambda: not team.applications(), "the run to be deleted")
    assert len(launched) == 1
    team.apply(job_manifest(suspend=False))
    assert team.finished()["verdict"] == "Improved"


def test_raising_the_budget_goes_on_but_other_edits_are_refused(team):
    team.tune(fewer_partitions_help, budget={"steps": 0})
    assert team.finished()["verdict"] == "NoImprovement"
    edits = [
        {"objective": {"minimize": "cost"}},
        {"parameters": {"spark.some.own": {"pinned": True}}},
        {"workload": {"template": APPLICATION | {"image": "other"}, "safeToRerun": True}},
    ]
    for edit in edits:
        assert "cannot change once trials have run" in team.apply(job_manifest(**edit), check=False).stderr
    team.apply(job_manifest(budget={"steps": 2}))
    assert team.finished()["verdict"] == "Improved"
    assert [trial["spec"]["role"] for trial in team.trials()].count("Baseline") == 1


def test_deleting_a_job_removes_all_but_its_result_and_model(team):
    team.tune(lambda app: Script(100))
    team.finished()
    team.tune(lambda app: Script(1, "RUNNING"), "running")
    eventually(lambda: team.list("pods", "/api/v1") and team.status("running"), "a run")
    assert "finalizers" not in team.kubectl("get", "sparktune", "-o", "json")
    team.kubectl("delete", "sparktuningjobs", "--all")
    eventually(lambda: not (team.trials() or team.applications() or team.list("secrets", "/api/v1")), "cleanup")
    assert team.config_map()["data"] and team.list("sparktuningmodels")


def test_someone_elses_config_map_is_reported_before_any_run(team):
    team.kubectl("create", "configmap", "nightly-tuned", "--from-literal=theirs=1")
    launched = team.tune(fewer_partitions_help)
    team.reason("OutputTaken")
    assert (launched, team.config_map()["data"]) == ([], {"theirs": "1"})
    team.apply(job_manifest(output={"configMap": "mine"}))
    assert team.finished()["configMap"] == "mine"
    team.apply(job_manifest("other", output={"configMap": "mine"}))
    team.reason("OutputTaken", "other")


def test_a_misspelt_setting_stalls_with_the_right_name_and_can_be_mended(team):
    launched = team.tune(fewer_partitions_help, parameters={"spark.sql.shufle.partitions": {"min": 2}})
    assert f"did you mean {PARTITIONS}?" in team.reason("InvalidParameter")["Stalled"]["message"]
    assert not launched
    team.apply(job_manifest(parameters={PARTITIONS: {"min": 40}}))
    assert int(team.finished()["best"]["settings"][PARTITIONS]) >= 40


def test_a_missing_application_is_named(team):
    team.tune(fewer_partitions_help, workload=REFERENCE)
    assert "ScheduledSparkApplication etl" in team.reason("ApplicationNotFound")["Stalled"]["message"]


def test_no_trial_exceeds_the_quota(team):
    team.kubectl("create", "quota", "team", "--hard=requests.cpu=4")
    launched = team.tune(lambda app: Script(100), limits={"cores": 64, "memory": "256Gi"}, training={"trials": 4})
    assert "quota team" in team.reason("DoesNotFit")["Stalled"]["message"]
    assert not launched
    team.kubectl("patch", "quota", "team", "-p", '{"spec":{"hard":{"requests.cpu":"12"}}}')
    team.kubectl("annotate", "stj", "nightly", "look=again")
    team.finished()
    cores = [
        app["spec"]["driver"]["cores"] + app["spec"]["executor"]["cores"] * app["spec"]["executor"]["instances"]
        for app in launched
    ]
    assert len(cores) == 7 and max(cores) <= 12


def test_a_damaged_model_is_left_alone_and_the_job_goes_on(team):
    damaged = {"apiVersion": "sparktune.dev/v1alpha1", "kind": "SparkTuningModel", "metadata": {"name": "default"}}
    team.apply(damaged | {"spec": {"experience": "bm90IGd6aXA="}})
    team.tune(fewer_partitions_help)
    status = team.finished()
    assert (status["verdict"], status["ModelUsable"]["reason"]) == ("Improved", "ModelDamaged")
    assert team.list("sparktuningmodels")[0]["spec"]["experience"] == "bm90IGd6aXA="


def test_a_long_dotted_name_works(team):
    name = "1." + "nightly.report-" * 4 + "x"
    launched = team.tune(lambda app: Script(100), name, budget={"steps": 1})
    assert team.finished(name)["phase"] == "Succeeded"
    assert all(len(app["metadata"]["name"]) < 56 and "." not in app["metadata"]["name"] for app in launched)


def test_a_run_that_was_created_but_not_recorded_is_adopted_after_a_crash(team, operator):
    launched = team.tune(lambda app: fewer_partitions_help(app) if launched else Script(state=None))
    eventually(lambda: launched, "the baseline")
    operator.kill()
    trial = launched[0]["metadata"]["name"]
    team.kubectl("patch", "stt", trial, "--subresource=status", "--type=merge", "-p", '{"status":null}')
    team.spark.play(launched[0], Script(100))
    operator.start()
    status = team.finished()
    names = [app["metadata"]["name"] for app in launched]
    assert (status["verdict"], status["baseline"]["trial"]) == ("Improved", trial)
    assert len(names) == len(set(names)) == status["trials"]


def test_a_spark_webhook_that_is_down_is_named_and_costs_no_trial(team):
    hook = {
        "name": "spark.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}},
        "rules": [
            {"apiGroups": ["sparkoperator.k8s.io"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]}
        ],
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"},
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    team.apply(kind | {"metadata": {"name": team.name}, "webhooks": [hook]})
    eventually(lambda: team.apply(scheduled(), "--dry-run=server", check=False).returncode, "the webhook to count")
    team.tune(fewer_partitions_help)
    assert "spark.example.com" in team.reason("ApplicationRefused")["Stalled"]["message"]
    assert not team.trials()


def test_a_baseline_that_makes_no_progress_is_stopped_with_the_cause(team):
    team.tune(lambda app: Script(1, "RUNNING", log=""), budget={"progressTimeout": "1s"})
    assert "progressTimeout" in team.reason("NoProgress")["Stalled"]["message"]
    eventually(lambda: not team.applications(), "the run to be deleted")


def test_a_learner_that_dies_stalls_the_job_which_then_goes_on(team, operator):
    def kill_learner_until_stalled():
        for child in psutil.Process(operator.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                if "spawn_main" in " ".join(child.cmdline()):
                    child.kill()
        return team.status().get("Stalled", {}).get("reason") == "LearnerFailed"

    team.tune(fewer_partitions_help)
    eventually(kill_learner_until_stalled, "the stall")
    assert team.finished()["verdict"] == "Improved"


def test_the_command_that_apply_names_brings_a_deleted_result_back(team):
    team.tune(fewer_partitions_help)
    trials, result = team.finished()["trials"], team.config_map()["data"]
    team.kubectl("delete", "configmap", "nightly-tuned")
    user_error = team.plane.kubectl.run(SPARKTUNE, "apply", "nightly", "-n", team.name, check=False).stderr
    team.plane.kubectl.run(*shlex.split(user_error[user_error.index("kubectl") :]))
    status = team.finished()
    assert (status["trials"], team.config_map(status["configMap"])["data"]) == (trials, result)


def test_what_kueue_wrote_into_a_live_application_stays_out_of_its_trials(team):
    own = merge(APPLICATION, {"executor": {"nodeSelector": {"arch": "arm64"}}})
    team.kubectl("create", "-f", "-", given=json.dumps(scheduled() | {"kind": "SparkApplication", "spec": own}))
    added = json.dumps({"spec": {"executor": {"nodeSelector": {"flavor": "spot"}}}})
    team.kubectl("patch", "sparkapplication", "etl", "--type=merge", "--field-manager=kueue", "-p", added)
    launched = team.tune(
        lambda app: Script(state=None), workload={"applicationRef": {"name": "etl"}, "safeToRerun": True}
    )
    assert eventually(lambda: launched, "the baseline")[0]["spec"]["executor"]["nodeSelector"] == {"arch": "arm64"}


def test_arguments_and_environment_values_reach_nothing_that_is_stored(team, operator):
    secrets = ["Tr0ub4dor", "c0rrecth0rse", "b4tterystaple", "p0sitional", "envs3cret"]
    arguments = [f"--db-pw={secrets[0]}", "--dbpass", secrets[1], "-p", secrets[2], secrets[3]]
    own = merge(APPLICATION, {"arguments": arguments, "driver": {"env": [{"name": "DB_PW", "value": secrets[4]}]}})
    log = f"ValueError: bad arguments {arguments} {secrets[4]}\n"
    team.tune(lambda app: Script(5, "FAILED", log), workload={"template": own, "safeToRerun": True})
    visible = str([team.finished(), team.trials(), team.list("events", "/api/v1"), operator.log.read_text()])
    assert "bad arguments" in visible and not [secret for secret in secrets if secret in visible]
