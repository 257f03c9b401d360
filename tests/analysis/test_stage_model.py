"""The stage model, against runs whose every task was scheduled one by one."""

import random
from dataclasses import replace

import pytest

from sparktune.analysis.model.contention import ClusterEvidence
from sparktune.analysis.model.stage_model import StageModel
from sparktune.analysis.observed import application_of, held, seconds_of
from sparktune.spark import catalogue as keys
from sparktune.spark.edits import with_settings
from sparktune.spark.query import Files, Query
from testbed.scheduled_run import StagePlan, profile_of

MIB = 2**20


def etl(executors, ceiling=None, seed=0, warm_up=2):
    """Two scans and a join. Past the ceiling, storage gives the tasks no more in all."""
    rng = random.Random(seed)

    def stage(tasks, seconds, parents=()):
        slowdown = max(1, min(tasks, executors) / ceiling) if ceiling else 1
        times = [seconds * slowdown * rng.uniform(0.85, 1.15) + warm_up * (n < executors) for n in range(tasks)]
        return StagePlan(times, parents, operators=("HadoopRDD",) if not parents else ("ShuffledRDD",))

    stages = [stage(150 + 10 * seed, 6), stage(90, 3 + seed), stage(120, 4, [0, 1])]
    profile = profile_of(stages, executors=executors)
    return profile, application_of(profile)


def predicted(runs, settings=(), scale=1, cluster=None):
    model = StageModel(runs, cluster)
    return model.predict(with_settings(model.latest.app, dict(settings)), scale)


def history(ceiling):
    jobs = (StageModel([etl(size, ceiling, seed) for size in (4, 16, 48)]) for seed in (1, 2, 3, 4))
    return sum((job.evidence() for job in jobs), ClusterEvidence())


def one_job(stages, query=None, **run):
    profile = profile_of(stages, query, **run)
    return [(profile, application_of(profile))]


def test_with_its_own_settings_a_run_is_predicted_as_it_went():
    profile, app = run = etl(8)
    said = predicted([run])
    assert said.low < said.seconds < said.high and said.seconds == pytest.approx(seconds_of(profile), rel=0.005)
    really = held(app, seconds_of(profile), profile.executor_totals.time / 1000)
    assert said.held.cores == pytest.approx(really.cores, rel=0.01)
    assert really.cores == pytest.approx(9 * seconds_of(profile) / 3600, rel=0.001)


@pytest.mark.parametrize("ceiling", [None, 10])
@pytest.mark.parametrize("executors", [3, 20, 40])
def test_other_jobs_teach_it_how_the_cluster_scales(ceiling, executors):
    said = predicted([etl(8, ceiling)], {keys.INSTANCES: str(executors)}, cluster=history(ceiling))
    truth = seconds_of(etl(executors, ceiling)[0])
    assert said.seconds == pytest.approx(truth, rel=0.1) and said.high / said.low < 1.6


def test_one_run_cannot_show_a_ceiling_and_the_interval_says_so():
    said = predicted([etl(8)], {keys.INSTANCES: "32"})
    assert said.low < 1.05 * seconds_of(etl(32)[0]) and said.high > seconds_of(etl(32, ceiling=20)[0])


def test_each_further_run_narrows_the_interval():
    widths = []
    for sizes in ([8], [24, 8], [24, 32, 8]):
        said = predicted([etl(size, ceiling=10) for size in sizes], {keys.INSTANCES: "32"})
        widths.append(said.high / said.low)
    assert widths == sorted(widths, reverse=True) and widths[-1] < 1.25
    assert said.seconds == pytest.approx(seconds_of(etl(32, ceiling=10)[0]), rel=0.08)


def test_runs_that_differ_for_no_reason_widen_it():
    def width(*seconds):
        said = predicted([run for each in seconds for run in one_job([StagePlan([each] * 40)])])
        return said.high / said.low

    assert width(10, 14, 8, 13) > 1.3 > 1.1 > width(10, 10, 10, 10)


def test_more_executors_cannot_shorten_a_skewed_task_or_the_drivers_time():
    stages = [StagePlan([1] * 8), StagePlan([100] + [1] * 15, [0], mib=[1600] + [16] * 15, pause=50)]
    assert predicted(one_job(stages), {keys.INSTANCES: "16"}).seconds > 150


def test_a_last_wave_that_is_nearly_empty_takes_as_long_as_a_full_one():
    run = one_job([StagePlan([60] * 8, operators=["HadoopRDD"])], executors=4)
    seconds = {count: predicted(run, {keys.INSTANCES: str(count)}).seconds for count in (7, 8)}
    assert seconds[7] > 115 and seconds[8] < 75


def test_four_times_the_input_takes_four_times_the_stages_time_and_the_same_driver_time():
    run = one_job([StagePlan([10] * 40, pause=30), StagePlan([5] * 40, [0], mib=64)])
    assert predicted(run, scale=4).seconds == pytest.approx(30 + 4 * 150, rel=0.05)


def test_partitions_change_only_the_stages_that_the_setting_governs():
    stages = [StagePlan([10] * 4), StagePlan([0.05] * 2000, [0], mib=0.001, operators=["ShuffledRowRDD"])]
    conf = {keys.ADAPTIVE: "false", keys.SHUFFLE_PARTITIONS: "2000"}
    fewer = {keys.SHUFFLE_PARTITIONS: "20"}
    assert predicted(one_job(stages, conf=conf), fewer).seconds == pytest.approx(10.3, abs=0.5)
    for query in (Query(0, fixed_partitions=frozenset({2000})), Query(0, conf={keys.SHUFFLE_PARTITIONS: "2000"})):
        assert predicted(one_job(stages, query, conf=conf), fewer).seconds == pytest.approx(35, abs=0.5)


def test_a_smaller_split_cannot_divide_a_gzip_file():
    query = Query(0, scans=(Files(2, 2000 * MIB, 0),))
    run = one_job([StagePlan([100, 100], mib=1000)], query)
    assert predicted(run, {keys.SPLIT_SIZE: "16m"}).seconds == pytest.approx(100, rel=0.02)


def test_a_job_that_did_not_get_its_executors_gains_nothing_by_asking_for_more():
    [(profile, app)] = one_job([StagePlan([10] * 80, operators=["HadoopRDD"])], executors=4)
    asked = replace(app, conf=app.conf | {keys.INSTANCES: "20"})
    for count in ("40", "4"):
        assert predicted([(profile, asked)], {keys.INSTANCES: count}).seconds == pytest.approx(200, rel=0.02)


def test_a_setting_that_it_knows_nothing_of_only_widens_the_interval():
    own, other = predicted([etl(8)]), predicted([etl(8)], {"spark.locality.wait": "0s"})
    assert other.seconds == pytest.approx(own.seconds, rel=0.005) and other.high > 1.02 * own.high
