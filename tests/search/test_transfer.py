"""What the advisor makes of other jobs' runs."""

import math

import numpy as np
import pytest

from sparktune.search.measured import Measured, experience_of
from sparktune.search.samples import sample_of, task_of
from sparktune.search.surrogate import Surrogate
from sparktune.search.transfer import fit_transfer_model
from sparktune.spark.effects import HEAP_A_SLOT, SLOTS, features

BUFFER, HEAP = "spark.shuffle.file.buffer", "spark.executor.memory"
JOB = ("etl", "today", "")


def settings(buffer=128, heap=4096, **more):
    return {BUFFER: f"{buffer:.0f}k", HEAP: f"{heap:.0f}m", **more}


def history(task, slope, fails_under=0, **more):
    """Time follows a buffer, which no rule of thumb expects."""
    rng = np.random.default_rng(0)
    drawn = zip(2 ** rng.uniform(4, 10, 80), 2 ** rng.uniform(10, 14, 80), strict=True)
    return [
        Measured(task, settings(buffer, heap, **more), 100 * (buffer / 128) ** slope, heap < fails_under)
        for buffer, heap in drawn
    ]


def prediction(earlier, own, candidates):
    runs = experience_of(Measured(JOB, each, seconds or 1, seconds is None) for each, seconds in own)
    surrogate = Surrogate(task_of(runs[0]), fit_transfer_model(experience_of(earlier), seed=0))
    return surrogate.prediction(list(map(sample_of, runs)), list(map(features, candidates)))


def slope_expected(earlier, own=()):
    small, large = prediction(earlier, [(settings(), 100), *own], [settings(32), settings(512)]).expected
    return (large - small) / math.log(16)


def test_the_same_job_is_believed_most_then_its_other_sizes_then_other_jobs():
    tasks = JOB, ("etl", "last-year", ""), ("report", "today", "")
    same, kin, stranger = (slope_expected(history(task, -0.2)) for task in tasks)
    assert -0.25 < same < kin < stranger < slope_expected([]) - 0.03


def test_a_source_loses_its_say_when_the_jobs_own_runs_disagree():
    misleading = history(("etl", "last-year", ""), -0.2)
    assert slope_expected(misleading) < -0.1
    assert slope_expected(misleading, [(settings(512), 130), (settings(64), 87), (settings(256), 115)]) > 0


def test_of_two_sources_that_disagree_one_run_picks_the_right_one():
    both = history(("a", "", ""), -0.2) + history(("b", "", ""), 0.2)
    assert slope_expected(both, [(settings(512), 132)]) > 0.1 > -0.1 > slope_expected(both, [(settings(512), 76)])


def test_experience_carries_across_units_and_search_spaces():
    earlier = history(JOB, -0.2, **{"spark.locality.wait": "3s"})
    one, other = prediction(earlier, [(settings(), 100)], [{BUFFER: "1m", HEAP: "4g"}, settings(1024)]).expected
    assert one == pytest.approx(other) and one < -0.2


def test_failures_are_a_risk_of_their_own_and_do_not_bend_the_times():
    seen = prediction(
        history(JOB, 0, fails_under=2500), [(settings(), 100)], [settings(heap=1200), settings(heap=9000)]
    )
    assert seen.risks[-2] > 0.6 > 0.1 > seen.risks[-1] and np.ptp(seen.expected) < 0.05
    assert seen.acquisition().argmax() == 1


def test_the_jobs_own_failure_raises_the_risk_near_it():
    candidates, own = [settings(heap=1100), settings(heap=9000)], [(settings(), 100)]
    before, after = (prediction([], runs, candidates).risks[-2:] for runs in (own, [*own, (settings(heap=1024), None)]))
    assert after[0] > 1.5 * before[0] and after[1] < 0.1


def test_slots_and_memory_a_slot_are_worked_out_as_spark_would():
    given = {"spark.executor.instances": "4", "spark.executor.cores": "5", "spark.task.cpus": "2", HEAP: "8g"}
    assert (2 ** features(given)[SLOTS], 2 ** features(given)[HEAP_A_SLOT]) == pytest.approx((8, 4096))
