"""The course of a recurring job, against jobs that are formulas."""

import itertools

import numpy as np
import pytest
from production import Production, Ran
from simulation import APPLICATION

from sparktune.api.history import HistorySpec
from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import Cause
from sparktune.spark.application import merge
from sparktune.spark.edits import with_settings
from sparktune.spark.footprint import heap_mib, overhead_mib
from sparktune.study.exploration import Proposal

INSTANCES, MEMORY = "spark.executor.instances", "spark.executor.memory"
FEWER = {INSTANCES: "2"}
WIDE = merge(APPLICATION, {"executor": {"instances": 12}})
DEADLINE = {"objective": {"minimize": "cost", "deadline": "1000s"}, "limits": {"cores": 81, "memory": "1Ti"}}


def proposing(*steps):
    remaining = iter(steps)
    return lambda brief: (settings := next(remaining, None)) and Proposal(settings, "test")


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


def test_an_oversized_job_gets_cheaper_with_no_slow_run_and_then_rests():
    production = Production(WIDE)
    runs = [production.run(lambda app: Ran(100 + 40 / app.slots)) for _ in range(60)]
    assert production.history.progress.good.cost_ratio < 0.4 and max(run.status.seconds for run in runs) < 1.2 * 102
    assert {run.purpose for run in runs[-10:]} == {"Proven"}
    true_saving = sum(runs[0].status.cost - run.status.cost for run in runs)
    assert production.history.saved == pytest.approx(true_saving, rel=0.02)
    assert HistorySpec.model_validate(production.history.document()) == production.history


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
    "harm", [Ran(50, Cause.JOB_ERROR), Ran(50, Cause.EXECUTOR_HEAP), Ran(125), Ran(300, Cause.DELETED)]
)
def test_after_a_harmful_step_the_next_run_has_the_last_good_settings(harm):
    production = Production(APPLICATION, proposing(FEWER, {INSTANCES: "1"}, {INSTANCES: "3"}))
    runs = [production.run(lambda app: harm if app.executors == 1 else Ran(100)) for _ in range(10)]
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
def test_promoted_settings_give_way_when_they_do_harm(job, purposes):
    production = promoted()
    assert [production.run(job).purpose for _ in range(5)] == purposes.split()


def test_a_fault_of_the_job_itself_costs_it_nothing_that_was_proven():
    production = promoted()
    for _ in range(3):
        production.run(lambda app: Ran(9, Cause.JOB_ERROR))
    assert [production.run(steady).purpose for _ in range(3)] == ["Own", "Proven", "Proven"]


def test_it_wakes_when_the_input_has_grown_and_proves_its_settings_again():
    production = promoted()
    works = 1.05 ** np.arange(25)
    purposes = [production.run(lambda _, work=work: Ran(100 * work)).purpose for work in works]
    assert {"Own", "Confirmation"} <= set(purposes)


@pytest.mark.parametrize(
    "edit", [{"image": "spark:next"}, {"executor": {"memory": "8g"}}, {"sparkConf": {"spark.speculation": "true"}}]
)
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
