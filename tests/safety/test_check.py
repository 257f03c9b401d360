"""What `safety.check` allows, and that the search keeps to it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparktune import safety
from sparktune.analysis.memory import need_after
from sparktune.api.history import MemoryNeed
from sparktune.api.metrics import StageFigures
from sparktune.api.trial import Cause, TrialStatus
from sparktune.backends.kubeflow import Kubeflow
from sparktune.errors import UserError
from sparktune.safety.dependencies import PROTECTIONS
from sparktune.spark.application import Application
from sparktune.spark.documents import merge
from sparktune.spark.edits import with_settings
from sparktune.spark.footprint import heap_mib, off_heap_mib, overhead_mib, pyspark_mib
from sparktune.tuning.study import Study
from testbed.simulation import APPLICATION, Run, application_of, plan_for, simulate, strategy_of
from tests.search.test_auto import CALM

HEAP, CORES, OFF_HEAP = "spark.executor.memory", "spark.executor.cores", "spark.memory.offHeap.size"
PARTITIONS, PARALLELISM, CODEC = (
    "spark.sql.shuffle.partitions",
    "spark.default.parallelism",
    "spark.io.compression.codec",
)
KRYO, JAVA = (f"org.apache.spark.serializer.{name}Serializer" for name in ("Kryo", "Java"))
NATIVE = {"spark.plugins": "org.apache.gluten.GlutenPlugin", "spark.memory.offHeap.enabled": "true", OFF_HEAP: "16g"}
IDLE = CALM.model_copy(update={"idle_share": 0.97, "peak_task_mib": 0, "largest_shuffle_mib": 0.2})


def spec_of(conf=None, **spec):
    return merge(APPLICATION, spec | {"sparkConf": conf or {}})


def app(conf=None, **spec):
    return application_of(spec_of(conf, **spec))


def seen(application=None, **figures):
    metrics = IDLE.model_copy(update=figures)
    need = need_after(MemoryNeed(), application or app(), TrialStatus(metrics=metrics).ended(None))
    return safety.Evidence(memory=need, metrics=[metrics])


def nearest(application, change, evidence=None):
    """For each setting that is objected to, the nearest value that is allowed."""
    return {each.key: each.nearest for each in safety.check(application, change, evidence or safety.Evidence())}


def tried(application, metrics, **spec):
    """Every trial's application, when any change looks like a gain."""
    plan = plan_for(application, limits={"cores": 64, "memory": "900Gi"}, **spec)
    study, _ = simulate(
        Study(plan, []),
        lambda trial: Run(600 - trial.number, metrics=metrics),
        strategy_of(),
    )
    assert len(study.searched) > 3
    return [plan.application(trial.spec.settings) for trial in study.searched]


@pytest.mark.parametrize(
    ("figures", "least"),
    [
        ({"peak_heap_mib": 4027}, 4096),
        ({"peak_heap_mib": None}, 4096),
        ({"peak_heap_mib": 0}, 4096),
        ({"peak_heap_mib": 1000}, 1344),
        ({"peak_heap_mib": 1000, "peak_task_mib": 600}, 3008),
        ({"peak_heap_mib": 1000, "caches": True}, 2560),
        ({"peak_heap_mib": 1000, "spill_mib": 1}, 4096),
        ({"peak_heap_mib": 1000, "gc_share": 0.2}, 4096),
    ],
)
def test_a_heap_is_cut_only_to_what_was_measured_with_a_margin(figures, least):
    assert nearest(app(), {HEAP: "1024m"}, seen(**figures)) == {HEAP: least}
    assert not nearest(app(), {HEAP: f"{least}m"}, seen(**figures))


def test_a_job_that_has_run_out_of_memory_keeps_it_whatever_later_runs_show():
    lost = TrialStatus(memory_loss=Cause.EXECUTOR_HEAP).ended(None)
    evidence = safety.Evidence(memory=need_after(seen(peak_heap_mib=500).memory, app(), lost))
    assert nearest(app(), {HEAP: "2048m"}, evidence) == {HEAP: 4096}


@pytest.mark.parametrize("strategy", ["auto", "deepcat"])
@pytest.mark.parametrize("metrics", [None, IDLE, IDLE.model_copy(update={"peak_heap_mib": 4027})])
def test_no_trial_cuts_unmeasured_memory_drops_a_protection_or_starves_a_shuffle(strategy, metrics):
    own = spec_of(mainApplicationFile="job.py")
    spec = {"strategy": strategy, "training": {"trials": 12}, "budget": {"steps": 5}, "objective": {"minimize": "cost"}}
    for trial in tried(own, metrics, **spec):
        growth = max(1, trial.count(CORES) / 2)
        assert heap_mib(trial, "executor") >= 4096 * growth and heap_mib(trial, "driver") >= 2048
        assert overhead_mib(trial, "executor") >= overhead_mib(application_of(own), "executor") * growth
        assert overhead_mib(trial, "driver") >= overhead_mib(application_of(own), "driver")
        assert {trial.value(key) for key in PROTECTIONS} == {"true"} and PARALLELISM not in trial.conf
        assert trial.count(PARTITIONS, 200) >= 16 and float(trial.value("spark.memory.fraction")) == 0.6


def test_no_strategy_searches_what_the_runs_show_to_be_idle():
    rdd = CALM.model_copy(update={"sql": False})
    for trial in tried(spec_of(), rdd, strategy="deepcat", training={"trials": 8}, budget={"steps": 2}):
        assert not [key for key in trial.conf if ".sql." in key]


@pytest.mark.parametrize(
    "key", ["spark.sql.adaptive.enabled", "spark.shuffle.compress", "spark.shuffle.spill.compress"]
)
def test_a_protection_is_searched_only_if_it_is_named_or_off(key):
    assert key not in plan_for().space and any(key in note for note in plan_for().notes)
    assert not plan_for(parameters={key: {}}).constraint_violation({key: "false"})
    assert key in plan_for(spec_of({key: "false"})).space


@pytest.mark.parametrize(
    "application",
    [
        spec_of({"spark.serializer": KRYO}),
        spec_of({"spark.serializer": JAVA}),
        spec_of({"spark.kryo.registrationRequired": "true"}),
        spec_of(deps={"packages": ["org.apache.hudi:hudi-spark3.5-bundle_2.12:1.0.0"]}),
    ],
)
def test_a_serializer_that_the_job_may_depend_on_is_left_alone(application):
    assert "spark.serializer" not in plan_for(application).space


def test_naming_a_setting_does_not_take_kryo_from_hudi_or_give_snappy_to_a_native_engine():
    hudi = spec_of(
        {"spark.serializer": KRYO, "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension"}
    )
    assert "spark.serializer" not in plan_for(hudi, parameters={"spark.serializer": {}}).space
    assert CODEC not in plan_for(spec_of(NATIVE)).space
    assert plan_for(spec_of(NATIVE), parameters={CODEC: {}}).space.parameters[CODEC].setting.choices == ["lz4", "zstd"]


@pytest.mark.parametrize(
    "application",
    [
        spec_of(executor={"javaOptions": "-Xss4m -Xms3g"}),
        spec_of({"spark.executor.defaultJavaOptions": "-XX:InitialHeapSize=3072m"}),
        spec_of(executor={"env": [{"name": "JAVA_TOOL_OPTIONS", "value": "-Xms3G"}]}),
    ],
)
def test_no_heap_is_under_the_size_that_its_java_options_start_it_at(application):
    assert plan_for(application).space.parameters[HEAP].low == 3072
    with pytest.raises(UserError, match="3072 MiB"):
        plan_for(application, parameters={HEAP: {"max": "2g"}})


def test_unmeasured_driver_memory_is_cut_only_as_far_as_the_user_says():
    key = "spark.driver.memory"
    assert nearest(app(), {key: "1024m"}, seen(peak_heap_mib=500)) == {key: 2048}
    assert not nearest(app(), {key: "1024m"}, safety.Evidence({key: safety.Range(low=1024)}))


def test_a_native_engines_off_heap_memory_is_what_is_tuned():
    native = app(NATIVE)
    assert nearest(native, {OFF_HEAP: "2048m"}, seen(native, peak_heap_mib=900)) == {OFF_HEAP: 16384}
    assert nearest(native, {OFF_HEAP: "2048m"}, seen(native, peak_heap_mib=900, peak_off_heap_mib=4000)) == {
        OFF_HEAP: 5248
    }
    first = tried(spec_of(NATIVE), CALM.model_copy(update={"spill_mib": 9000, "idle_share": 0.9}))[0]
    assert (off_heap_mib(first), heap_mib(first, "executor")) == (32768, 4096)


def test_a_loss_of_off_heap_memory_is_rescued_with_more_of_it():
    def job(trial):
        return Run(600) if OFF_HEAP in trial.settings else Run(60, Cause.EXECUTOR_OFF_HEAP)

    study = Study(plan_for(spec_of(NATIVE), limits={"memory": "900Gi"}, budget={"steps": 1}), [])
    assert simulate(study, job, strategy_of())[1].settings == {OFF_HEAP: "32768m"}


@given(st.integers(1, 16))
def test_a_task_keeps_its_share_of_memory_outside_the_heap(cores):
    own = app(NATIVE | {"spark.executor.pyspark.memory": "1g"}, mainApplicationFile="job.py")
    after = with_settings(own, {CORES: str(cores), HEAP: "1024m"})
    for size in (off_heap_mib, pyspark_mib, lambda each: overhead_mib(each, "executor")):
        assert size(after) >= size(own) * max(1, cores / 2)


def test_an_overhead_factor_is_written_out_for_a_gang_scheduler():
    gang = Kubeflow(spec_of(batchScheduler="yunikorn")).settings_patch({"spark.executor.memoryOverheadFactor": "0.5"})
    assert gang["executor"]["memoryOverhead"] == "2048m"


@pytest.mark.parametrize(
    ("evidence", "least"),
    [(None, 100), (seen(), 16), (seen(largest_shuffle_mib=3200), 100), (seen(spill_mib=5), 200)],
)
def test_partitions_leave_room_for_the_input_to_grow(evidence, least):
    assert nearest(app(), {PARTITIONS: "2"}, evidence) == {PARTITIONS: least}


def test_a_parallelism_that_the_user_names_is_not_set_under_the_reducers_seen():
    evidence = safety.Evidence({PARALLELISM: safety.Range()}, metrics=[CALM])
    assert nearest(app(), {PARALLELISM: "64"}, evidence) == {PARALLELISM: 200}


@pytest.mark.parametrize(("tasks", "objected"), [(2, 128), (32, 256), (400, None)])
def test_splits_grow_only_for_a_scan_with_tasks_to_spare(tasks, objected):
    key, scans = "spark.sql.files.maxPartitionBytes", StageFigures(share=1, tasks=tasks, mib=1, task_seconds=1)
    assert nearest(app(), {key: "512m"}, seen(scans=scans)).get(key) == objected


def test_a_broadcast_must_fit_the_smallest_heap():
    key = "spark.sql.autoBroadcastJoinThreshold"
    assert nearest(app(), {key: "128m"}) == {key: 64}


@pytest.mark.parametrize(
    ("change", "objected"),
    [
        ({PARTITIONS: "50"}, {}),
        ({PARTITIONS: "16"}, {PARTITIONS: 50}),
        ({PARTITIONS: "400"}, {PARTITIONS: 150}),
        ({PARTITIONS: "50", CODEC: "zstd"}, {f"{PARTITIONS}, {CODEC}": None}),
    ],
)
def test_a_step_on_production_changes_one_setting_by_at_most_half(change, objected):
    evidence = safety.Evidence(metrics=[IDLE], step_from={PARTITIONS: "100"})
    assert nearest(app(), change, evidence) == objected


@pytest.mark.parametrize(("cpus", "refused"), [("1", "spark.executor.memory"), ("4", "spark.task.cpus")])
def test_tasks_that_get_fewer_cores_need_more_heap_and_none_gets_more(cpus, refused):
    app = Application({"spark.task.cpus": "2", "spark.executor.cores": "4"})
    assert [each.key for each in safety.check(app, {"spark.task.cpus": cpus}, safety.Evidence())] == [refused]


def test_a_job_that_has_run_out_of_memory_keeps_its_collector():
    change = {"spark.executor.extraJavaOptions": "-XX:+UseParallelGC"}
    assert not safety.check(Application(), change, safety.Evidence())
    assert safety.check(Application(), change, safety.Evidence(memory=MemoryNeed(ran_out=True)))
