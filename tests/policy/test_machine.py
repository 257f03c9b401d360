"""Tests whole histories of a policy on simulated jobs."""

import itertools

import numpy as np
import pytest

from sparktune.api.history import Evaluation, HistorySpec, Origin
from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import Cause
from sparktune.policy import machine
from sparktune.policy.states import describe
from sparktune.search import strategy
from sparktune.search.strategy import Suggestion
from sparktune.spark.documents import merge
from sparktune.spark.edits import with_settings
from sparktune.spark.footprint import heap_mib, overhead_mib
from testbed.production import Production, Ran
from testbed.simulation import APPLICATION

INSTANCES, MEMORY = "spark.executor.instances", "spark.executor.memory"
FEWER = {INSTANCES: "2"}
WIDE = merge(APPLICATION, {"executor": {"instances": 12}})
DEADLINE = {"objective": {"minimize": "cost", "deadline": "1000s"}, "limits": {"cores": 81, "memory": "1Ti"}}


def proposing(*steps):
    remaining = iter(steps)
    return lambda request: (settings := next(remaining, None)) and Suggestion(settings, strategy.Origin.RANDOM)


def steady(app):
    return Ran(100)


def promoted():
    production = Production(APPLICATION, proposing(FEWER))
    purposes = [production.run(steady).purpose for _ in range(15)]
    assert purposes == ["Own"] * 3 + ["Step", "Confirmation", "Own"] + ["Confirmation"] * 2 + ["Proven"] * 7
    return production


def metrics(peak_heap_mib):
    counts = {"stages": 1, "tasks": 8, "skew": 1, "input_mib": 100, "idle_share": 0.9, "active_seconds": 10}
    flags = dict.fromkeys(("sql", "shuffle_joins", "caches"), False)
    rest = dict.fromkeys(("gc_share", "shuffle_mib", "largest_shuffle_mib", "spill_mib", "peak_task_mib"), 0)
    return RunMetrics(source="EventLog", task_seconds=8, peak_heap_mib=peak_heap_mib, **counts, **flags, **rest)


def test_an_oversized_job_gets_cheaper_with_no_slow_run_and_then_converges():
    production = Production(WIDE)
    runs = [production.run(lambda app: Ran(100 + 40 / app.slots)) for _ in range(60)]
    assert production.history.progress.good.cost_ratio < 0.4 and max(run.status.seconds for run in runs) < 1.2 * 102
    assert {run.purpose for run in runs[-10:]} == {"Proven"}
    true_saving = sum(runs[0].status.cost - run.status.cost for run in runs)
    assert production.history.saved == pytest.approx(true_saving, rel=0.02)
    assert HistorySpec.model_validate(production.history.document()) == production.history


@pytest.mark.parametrize(("useless", "steps"), [(6, 8), (7, 7)])
def test_only_seven_steps_in_a_row_without_gain_end_the_search(useless, steps):
    waits = [{"spark.locality.wait": f"{seconds}s"} for seconds in range(4, 4 + useless)]
    production = Production(APPLICATION, proposing(*waits, FEWER, {INSTANCES: "1"}))
    assert [production.run(steady).purpose for _ in range(30)].count("Step") == steps


def test_a_job_that_needs_every_core_keeps_them():
    production = Production(WIDE)
    runs = [production.run(lambda app: Ran(2400 / app.slots)) for _ in range(30)]
    assert sum(run.status.seconds > 120 for run in runs) <= 2
    assert with_settings(production.plan.original, production.history.progress.good.settings).slots >= 22


@pytest.mark.parametrize("tells_work", [True, False])
def test_light_days_and_a_shrinking_input_are_no_gain(tells_work):
    wins = 0
    for seed in range(40):
        rng, useless = np.random.default_rng(seed), ({"spark.locality.wait": f"{500 * n}ms"} for n in range(7, 99))
        production, slope = Production(APPLICATION, proposing(*useless)), rng.uniform(0.3, 1)
        for day in range(seed % 7, seed % 7 + 28):
            work = (0.5 if day % 7 > 4 else 1) * 0.99**day
            production.run(lambda _, w=work: Ran(100 * w**slope * rng.lognormal(0, 0.03), work=w * tells_work))  # noqa: B023
        wins += bool(production.history.progress.good.settings)
    assert wins <= 1


def test_a_gain_is_found_through_an_input_that_varies_more_than_it():
    production, works = (
        Production(APPLICATION, proposing({INSTANCES: "3"})),
        itertools.cycle([1, 2, 0.6, 2.2, 1.5, 0.5, 1.2]),
    )
    for work in itertools.islice(works, 10):
        production.run(lambda _, work=work: Ran(100 * work**0.9, work=work))
    assert production.history.progress.good.cost_ratio == pytest.approx(0.77, abs=0.03)


@pytest.mark.parametrize(
    "bad", [Ran(50, Cause.JOB_ERROR), Ran(50, Cause.EXECUTOR_HEAP), Ran(125), Ran(300, Cause.DELETED)]
)
def test_after_a_step_that_regressed_the_next_run_has_the_last_good_settings(bad):
    production = Production(APPLICATION, proposing(FEWER, {INSTANCES: "1"}, {INSTANCES: "3"}))
    runs = [production.run(lambda app: bad if app.executors == 1 else Ran(100)) for _ in range(10)]
    assert [(run.purpose, run.settings) for run in runs[8:]] == [("Step", {INSTANCES: "1"}), ("Proven", FEWER)]


@pytest.mark.parametrize(
    ("job", "purposes"),
    [
        (lambda app: Ran(150 if app.executors == 2 else 100), "Proven Own Proven Own Own"),
        (lambda app: Ran(9, Cause.EXECUTOR_HEAP) if app.executors == 2 else Ran(100), "Proven Own Own Own Own"),
        (lambda app: Ran(9, Cause.JOB_ERROR), "Proven Own Own Own Own"),
        (lambda app: Ran(9, Cause.DRIVER_PREEMPTED), "Proven Proven Proven Proven Proven"),
    ],
)
def test_promoted_settings_are_rolled_back_when_they_regress(job, purposes):
    production = promoted()
    assert [production.run(job).purpose for _ in range(5)] == purposes.split()


def test_a_fault_of_the_job_itself_costs_it_nothing_that_was_proven():
    production = promoted()
    for _ in range(3):
        production.run(lambda app: Ran(9, Cause.JOB_ERROR))
    assert [production.run(steady).purpose for _ in range(3)] == ["Own", "Proven", "Proven"]


def test_the_search_restarts_when_the_input_has_grown_and_proves_its_settings_again():
    production = promoted()
    works = 1.05 ** np.arange(25)
    purposes = [production.run(lambda _, work=work: Ran(100 * work)).purpose for work in works]
    assert {"Own", "Confirmation"} <= set(purposes)


@pytest.mark.parametrize("origin", [Origin.JOB, Origin.RESCUE])
def test_an_applied_result_that_tune_mode_confirms_is_watched_like_a_promoted_step(origin):
    production = Production(APPLICATION, proposing(), mode="Apply")
    production.run(steady)
    machine.apply_result(production.history, production.policy, Evaluation(settings=FEWER, origin=origin))
    production.edit(APPLICATION)
    assert [production.run(steady).purpose for _ in range(15)][-1] == "Proven"
    assert not production.history.decision.essential
    purposes = [production.run(lambda _, work=work: Ran(100 * work)).purpose for work in 1.05 ** np.arange(25)]
    assert {"Own", "Confirmation"} <= set(purposes)


@pytest.mark.parametrize("edit", [{"executor": {"memory": "8g"}}, {"sparkConf": {"spark.speculation": "true"}}])
def test_an_edit_starts_again_from_the_users_settings(edit):
    production = promoted()
    production.edit(merge(APPLICATION, edit))
    assert [production.run(steady).settings for _ in range(4)] == [{}] * 4


def test_what_differs_in_every_run_is_no_edit():
    production = promoted()
    production.edit(merge(APPLICATION, {"arguments": ["2027-01-01"], "sparkConf": {"spark.etl.day": "20270101"}}))
    assert production.run(steady).settings == FEWER


def test_pinning_a_promoted_setting_takes_it_back():
    production = promoted()
    production.edit(APPLICATION, parameters={INSTANCES: {"pinned": True}})
    assert [production.run(steady).settings for _ in range(6)] == [{}] * 6


def test_overlapping_runs_take_one_step_between_them():
    production = Production(APPLICATION, proposing(FEWER))
    for _ in range(3):
        production.run(steady)
    first, second = production.begin(), production.begin()
    production.end(second, steady)
    third = production.begin()
    assert [run.purpose for run in (first, second, third)] == ["Step", "Own", "Own"]
    production.end(first, steady)
    assert production.begin().purpose == "Confirmation"


@pytest.mark.parametrize(("peak", "least"), [(None, 16384), (5000, 6500)])
def test_memory_is_never_cut_below_what_was_seen_with_a_margin(peak, least):
    application = merge(
        APPLICATION, {"mainApplicationFile": "job.py", "executor": {"instances": 1, "cores": 1, "memory": "16g"}}
    )
    production = Production(application)
    runs = [production.run(lambda app: Ran(100, metrics=metrics(peak))) for _ in range(30)]
    apps = [with_settings(production.plan.original, run.settings) for run in runs]
    smallest = min(heap_mib(app, "executor") for app in apps)
    assert least <= smallest <= max(least, 10_000)
    assert min(overhead_mib(app, "executor") for app in apps) == overhead_mib(production.plan.original, "executor")
    assert {heap_mib(app, "driver") for app in apps} == {2048}


def test_a_deadline_is_held_as_the_input_grows_and_capacity_comes_back_as_it_shrinks():
    production = Production(APPLICATION, **DEADLINE)
    works = [*np.geomspace(1, 4, 40), *np.geomspace(4, 0.5, 40), *[0.5] * 15]
    runs = [production.run(lambda app, work=work: Ran(200 + 2400 * work / app.executors)) for work in works]
    executors = [int(run.settings.get(INSTANCES, 4)) for run in runs]
    assert max(run.status.seconds for run in runs) <= 1000
    assert 12 <= max(executors) <= 18 and executors[-1] == 2
    assert int(runs[40].settings["spark.sql.shuffle.partitions"]) == 50 * executors[40]
    assert runs[-1].settings == {INSTANCES: "2"}


def test_a_deadline_beyond_the_limits_is_said_and_the_limits_hold():
    production = Production(APPLICATION, **DEADLINE)
    runs = [production.run(lambda app: Ran(2000)) for _ in range(10)]
    assert max(int(run.settings.get(INSTANCES, 4)) for run in runs) == 40
    assert "40 executors" in production.history.progress.late
    for _ in range(7):
        production.run(lambda app: Ran(850))
    assert not production.history.progress.late


def test_a_size_that_failed_is_not_given_again():
    production = Production(WIDE, **DEADLINE)
    runs = [
        production.run(lambda app: Ran(50, Cause.EXECUTOR_HEAP) if app.executors < 5 else Ran(100)) for _ in range(25)
    ]
    failed = [run.settings[INSTANCES] for run in runs if run.failed]
    assert len(failed) == len(set(failed)) <= 2 and not any(a.failed and b.failed for a, b in itertools.pairwise(runs))


NEW_CODE = [{"image": "spark:next"}, {"mainApplicationFile": "local:///v2.jar"}, {"deps": {"jars": ["local:///a.jar"]}}]


@pytest.mark.parametrize("edit", [*NEW_CODE, {"sparkConf": {"spark.speculation": "true"}}])
def test_a_held_size_lasts_through_any_edit_but_of_the_size(edit):
    production = Production(APPLICATION, **DEADLINE)
    held = [production.run(lambda app: Ran(10_400 / app.executors)) for _ in range(9)][-1].settings
    production.edit(merge(APPLICATION, edit), **DEADLINE)
    assert [production.run(lambda app: Ran(10_400 / app.executors)).settings for _ in range(3)] == [held] * 3
    production.edit(WIDE, **DEADLINE)
    assert int(held[INSTANCES]) > 10 and production.run(steady).settings == {}


@pytest.mark.parametrize("edit", NEW_CODE)
def test_promoted_settings_stay_in_force_while_new_code_proves_them_again(edit):
    production = promoted()
    production.edit(merge(APPLICATION, edit))
    assert (
        production.run(steady).settings == FEWER and describe(production.history, production.policy)[0] == "Confirming"
    )
    assert [production.run(steady).settings for _ in range(3)] == [FEWER] * 3
    assert describe(production.history, production.policy)[0] == "Resting"


@pytest.mark.parametrize(
    ("job", "purposes"),
    [
        (lambda app: Ran(117 if app.executors == 2 else 100), "Proven Own Proven Own Own"),
        (lambda app: Ran(150), "Proven Own Proven Proven Proven"),
    ],
)
def test_new_code_loses_the_settings_only_if_it_is_they_that_slow_it(job, purposes):
    production = promoted()
    production.edit(merge(APPLICATION, NEW_CODE[0]))
    assert [production.run(job).purpose for _ in range(5)] == purposes.split()


def test_a_job_that_is_deployed_before_every_run_is_still_tuned():
    production = Production(APPLICATION, proposing(FEWER))
    for number in range(12):
        production.edit(APPLICATION | {"image": f"spark:{number}"})
        last = production.run(steady)
    assert (last.purpose, last.settings) == ("Proven", FEWER)


@pytest.mark.parametrize("edit", [NEW_CODE[0], {"executor": {"memory": "8g"}}])
def test_a_job_that_once_ran_out_of_memory_is_not_cut_after_an_edit(edit):
    production = Production(APPLICATION)
    production.run(lambda app: Ran(9, Cause.EXECUTOR_HEAP))
    production.edit(merge(APPLICATION, edit))
    assert not any(MEMORY in production.run(lambda app: Ran(100, metrics=metrics(500))).settings for _ in range(30))


def test_a_new_plugin_never_gets_a_codec_that_it_lacks():
    snappy = {"spark.io.compression.codec": "snappy"}
    production = Production(APPLICATION, proposing(snappy))
    runs = [production.run(lambda app: Ran(70 if snappy.items() <= app.conf.items() else 100)) for _ in range(12)]
    production.edit(merge(APPLICATION, {"sparkConf": {"spark.plugins": "org.apache.gluten.GlutenPlugin"}}))
    assert runs[-1].settings == snappy and [production.run(steady).settings for _ in range(3)] == [{}] * 3


@pytest.mark.parametrize(("failures", "kept"), [(1, FEWER), (2, {})])
@pytest.mark.parametrize("bad", [Ran(9, Cause.JOB_ERROR), Ran(200)])
def test_one_bad_run_in_a_new_proof_does_not_forfeit_the_saving(bad, failures, kept):
    production, bad_runs = promoted(), [bad] * failures
    production.edit(APPLICATION, limits={"cores": 20})
    runs = [
        production.run(lambda app: bad_runs.pop() if bad_runs and app.executors == 2 else Ran(100)) for _ in range(16)
    ]
    assert not bad_runs and runs[-1].settings == kept


def test_a_run_on_fewer_executors_is_no_failure_and_asks_for_no_more_if_it_was_starved():
    production = promoted()
    assert [production.run(lambda app: Ran(150, executors_started=1)).purpose for _ in range(3)] == ["Proven"] * 3
    held = Production(WIDE, **DEADLINE)
    assert [held.run(lambda app: Ran(2000, executors_started=5)).settings for _ in range(3)] == [{}] * 3
    assert "only 5 of its 12 executors" in held.history.progress.late


def test_every_step_changes_one_setting_by_at_most_half():
    tiny = metrics(900).model_copy(update={"sql": True, "shuffle_mib": 5, "largest_shuffle_mib": 5})
    production, steps = Production(WIDE), 0
    space = production.plan.space
    for _ in range(60):
        before = space.numbers(production.history.progress.good.settings)
        run = production.run(lambda app: Ran(50 + app.count("spark.sql.shuffle.partitions", 200), metrics=tiny))
        if run.purpose == "Step":
            [(key, after)] = space.numbers(run.settings).items() - before.items()
            assert not space.parameters[key].setting.numeric or 0.5 <= after / before[key] <= 1.5
            steps += 1
    assert steps > 5
