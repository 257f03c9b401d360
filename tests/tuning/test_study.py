"""Whole tunings of simulated jobs, through the real study code."""

import random
from dataclasses import replace

import pytest

from sparktune.analysis.stored_profile import stored_metrics
from sparktune.api.status import Verdict
from sparktune.api.trial import Cause, Outcome, Role, TrialSpec
from sparktune.search.experience import ExperienceStore, runs_of
from sparktune.search.sampling import explore
from sparktune.search.strategy import Origin, Suggestion
from sparktune.spark.capacity import Capacity
from sparktune.spark.documents import merge
from sparktune.tuning import budget
from sparktune.tuning.result import summarise
from sparktune.tuning.study import Study
from sparktune.tuning.supervision import most_seconds
from testbed.scheduled_run import StagePlan, profile_of
from testbed.simulation import APPLICATION, Run, Simulator, plan_for, simulate, strategy_of
from tests.search.test_auto import CALM

INSTANCES = "spark.executor.instances"


def tune(job, suggest=explore, **spec):
    return simulate(Study(plan_for(**spec), []), job, suggest)


advised = strategy_of()


def confirming(trial):
    return trial.role == Role.CONFIRMATION


def any_change_halves(trial):
    return Run(300 if trial.settings else 600)


def count(study, role):
    return sum(trial.spec.role == role for trial in study.trials)


@pytest.mark.parametrize(("steps", "runs"), [(1, 2), (3, 3), (4, 4)])
def test_the_shorter_the_search_the_fewer_runs_prove_a_plain_gain(steps, runs):
    assert count(tune(any_change_halves, budget={"steps": steps})[0], Role.CONFIRMATION) == runs


def scripted(*seconds):
    """The last two times repeat."""
    return lambda trial: Run((seconds + seconds[-2:] * 10)[trial.number])


@pytest.mark.parametrize(
    ("seconds", "gain"),
    [
        pytest.param((780, 590, 605, 598), None, id="a cold first baseline"),
        pytest.param((780, 590, 800, 598, 603, 601), None, id="a cold first baseline and a slow second"),
        pytest.param(tuple(700 - 20 * run for run in range(14)), None, id="steady drift"),
        pytest.param((780, 480, 600, 480), 0.2, id="a cold first baseline does not swell a gain"),
        pytest.param((600, 480, 1500, 480, 600, 480), 0.2, id="nor does an outlier of the baseline"),
        pytest.param((600, 480, 600, 1400, 600, 480), 0.2, id="an outlier of the candidate does not hide one"),
    ],
)
def test_slow_runs_neither_make_nor_hide_a_gain(seconds, gain):
    study, result = tune(scripted(*seconds), budget={"steps": 1})
    assert result.reason == ("Improved" if gain else "GainNotProven")
    assert result.confirmation.evidence.gain == pytest.approx(gain or 0, abs=0.025)
    assert summarise(study, result).speedup == ("1.25x" if gain else None)


@pytest.mark.parametrize(
    ("seconds", "stored_runs", "runs", "verdict"),
    [
        pytest.param(570, 6, 6, Verdict.IMPROVED, id="a small gain stands"),
        pytest.param(595, 4, 4, Verdict.NO_IMPROVEMENT, id="a rejection stands"),
        pytest.param(300, 1, 6, Verdict.IMPROVED, id="an unfinished one goes on in pairs"),
    ],
)
def test_a_confirmation_that_the_first_release_stored_keeps_its_test(seconds, stored_runs, runs, verdict):
    def job(trial):
        return Run((seconds if confirming(trial) else 500) if trial.settings else 600)

    study, _ = tune(job, budget={"steps": 1})
    step, study = study.trials[1].spec, study.before(study.trials[2])
    for number, own in enumerate([True, False, False, True, True, False][:stored_runs], 2):
        fields = {"number": number, "role": Role.CONFIRMATION, "candidate": 1, "settings": step.settings if own else {}}
        study = Simulator(job).start(study, step.model_copy(update=fields))
    study, result = simulate(study, job)
    assert (result.verdict, count(study, Role.CONFIRMATION)) == (verdict, runs)


def test_a_plain_gain_comes_with_its_interval():
    study, result = tune(any_change_halves, training={"trials": 2}, budget={"steps": 3})
    assert [count(study, role) for role in Role] == [1, 2, 3, 4]
    status = summarise(study, result)
    assert (status.verdict, status.speedup, status.steps) == (Verdict.IMPROVED, "2.00x", "3/3")
    assert status.gain.percent == pytest.approx(50, abs=1)
    assert status.gain.low_percent < status.gain.percent < status.gain.high_percent


def test_a_lucky_run_is_not_a_win_but_is_still_the_best_seen():
    study, result = tune(lambda trial: Run(400 if trial.number == 3 else 600))
    status = summarise(study, result)
    assert (result.verdict, result.settings, count(study, Role.CONFIRMATION)) == (Verdict.NO_IMPROVEMENT, {}, 4)
    assert (status.best.seconds, status.speedup) == (400, None)


def test_a_clock_that_repeats_itself_proves_no_one_second_gain():
    assert tune(lambda trial: Run(29 if trial.settings else 30))[1].reason == "GainNotProven"


def test_few_tunings_of_a_job_that_no_setting_affects_claim_a_win():
    rng = random.Random(0)
    verdicts = [
        tune(lambda trial: Run(600 * rng.lognormvariate(0, 0.1)), budget={"steps": 4})[1].verdict for _ in range(100)
    ]
    assert verdicts.count(Verdict.IMPROVED) <= 2


@pytest.mark.parametrize(
    "fault",
    [
        Run(300, memory_loss=Cause.EXECUTOR_HEAP),
        Run(50, Cause.EXECUTOR_OOM_KILLED),
        Run(50, Cause.JOB_ERROR),
        Run(5000),
    ],
)
def test_a_winner_that_falters_in_any_confirmation_run_is_not_published(fault):
    _, result = tune(lambda trial: fault if trial.number == 3 else any_change_halves(trial), budget={"steps": 1})
    assert (result.verdict, result.reason, result.settings) == (Verdict.NO_IMPROVEMENT, "WinnerFailed", {})


def test_a_neighbour_beside_the_baselines_runs_makes_no_win():
    def job(trial):
        busy = not trial.settings
        return Run(1200 if busy else 600, neighbour_cpu=0.5 if busy else 0.02)

    study, result = tune(job)
    assert result.verdict == Verdict.UNCONFIRMED
    assert len(study.trials) <= budget.max_launches(study)


@pytest.mark.parametrize("signal", ["neighbour_cpu", "node_cpu"])
def test_a_neighbour_beside_one_of_the_winners_runs_hides_no_win(signal):
    def job(trial):
        busy = trial.number == 3
        return Run(any_change_halves(trial).seconds * (2.2 if busy else 1), **{signal: 0.95 if busy else 0.4})

    study, result = tune(job, budget={"steps": 1})
    assert (result.verdict, study.trials[3].status.disturbed) == (Verdict.IMPROVED, True)
    assert result.confirmation.evidence.gain == pytest.approx(0.5, abs=0.01)
    assert study.trials[3].uid not in [run.uid for run in runs_of(study.request())]


def test_a_neighbour_who_stays_becomes_normal():
    def job(trial):
        return Run(
            any_change_halves(trial).seconds * (1.5 if confirming(trial) else 1), neighbour_cpu=0.5 * confirming(trial)
        )

    assert tune(job)[1].verdict == Verdict.IMPROVED


@pytest.mark.parametrize("cause", [Cause.DRIVER_PREEMPTED, Cause.EXECUTOR_PREEMPTED, Cause.UNKNOWN])
def test_an_interrupted_run_is_repeated_charged_and_not_learned_from(cause):
    study, _ = tune(lambda trial: Run(100, cause) if trial.number == 1 else Run(600), budget={"steps": 2})
    lost, again, _ = study.searched
    assert (again.spec.settings, again.spec.repeats) == (lost.spec.settings, 1)
    assert lost.status.core_hours > 0 and lost.uid not in [run.uid for run in runs_of(study.request())]


def test_a_run_on_fewer_executors_is_neither_scored_nor_repeated():
    study, result = tune(
        lambda trial: Run(100, Cause.FEWER_EXECUTORS) if trial.settings else Run(600), budget={"steps": 2}
    )
    assert (result.verdict, len(study.trials), len(runs_of(study.request()))) == (Verdict.NO_IMPROVEMENT, 3, 1)


def test_a_slow_run_is_cut_off_and_learned_as_at_least_that_slow():
    study, _ = tune(lambda trial: Run(9000 if trial.settings else 600), budget={"steps": 1})
    run = runs_of(study.request())[1]
    assert run.outcome == Outcome.TOO_SLOW and 1200 < run.seconds < 1220


def test_a_run_that_ends_implausibly_fast_is_no_win_and_three_end_the_search():
    study, result = tune(lambda trial: Run(20 if trial.number else 600))
    assert (result.verdict, result.reason, len(study.trials)) == (None, "ImplausiblyFast", 4)


def test_a_job_that_skips_part_of_its_work_on_reruns_is_not_called_cheaper():
    _, result = tune(lambda trial: Run(200 if trial.number else 600), advised, objective={"minimize": "cost"})
    assert (result.verdict, result.reason) == (Verdict.NO_IMPROVEMENT, "WorkSkipped")


def test_a_run_with_another_checksum_is_no_win():
    study, result = tune(lambda trial: replace(any_change_halves(trial), checksum=str(bool(trial.settings))))
    assert (result.verdict, study.searched[0].status.cause) == (Verdict.NO_IMPROVEMENT, Cause.WRONG_RESULT)


@pytest.mark.parametrize("cause", [Cause.JOB_ERROR, Cause.IMAGE_MISSING, Cause.OVER_QUOTA])
def test_a_baseline_that_fails_stops_at_once_with_its_cause(cause):
    study, result = tune(lambda trial: Run(10, cause))
    assert (result.verdict, result.reason, len(study.trials)) == (None, cause, 1)


@pytest.mark.parametrize(
    ("cause", "role"),
    [(Cause.EXECUTOR_HEAP, "executor"), (Cause.EXECUTOR_OOM_KILLED, "executor"), (Cause.DRIVER_HEAP, "driver")],
)
def test_a_baseline_that_runs_out_of_memory_is_rescued(cause, role):
    plan = plan_for(limits={"memory": "100Gi"}, budget={"steps": 3})

    def job(trial):
        now, before = (plan.size(settings).pods[role][0].requests.memory_mib for settings in (trial.settings, {}))
        return Run(600) if now > 2.5 * before else Run(100, cause)

    study, result = simulate(Study(plan, []), job, advised)
    assert result.verdict == Verdict.RESCUED
    assert [t.status.outcome for t in study.trials if confirming(t.spec)] == [
        "Succeeded",
        "OutOfMemory",
        "Succeeded",
        "Succeeded",
    ]


def test_a_baseline_that_failed_only_once_is_not_called_rescued():
    _, result = tune(lambda trial: Run(600) if trial.number else Run(100, Cause.EXECUTOR_HEAP), budget={"steps": 1})
    assert result.verdict == Verdict.NO_IMPROVEMENT


def test_where_only_growth_could_help_the_limits_are_named():
    assert tune(lambda trial: Run(100, Cause.EXECUTOR_HEAP), advised)[1].reason == "LimitsTooTight"


def parallel_job(plan, serial, parallel):
    return lambda trial: Run(serial + parallel / plan.application(trial.settings).slots)


OVERSIZED = merge(APPLICATION, {"executor": {"instances": 16, "cores": 4, "memory": "16g"}})


@pytest.mark.parametrize(("deadline", "slowest"), [(None, 1.1 * 610), ("15m", 900)])
def test_an_oversized_job_comes_out_smaller_and_in_time(deadline, slowest):
    plan = plan_for(OVERSIZED, objective={"minimize": "cost", "deadline": deadline})
    study, result = simulate(Study(plan, []), parallel_job(plan, 600, 640), advised)
    status = summarise(study, result)
    assert status.gain.percent > 70 and status.best.seconds <= slowest
    assert plan.size(result.settings).total.cores < plan.size({}).total.cores / 2


def test_a_cheaper_result_that_turns_out_over_ten_percent_slower_is_not_published():
    def job(trial):
        return Run(700 if trial.settings and confirming(trial) else 600)

    assert tune(job, advised, objective={"minimize": "cost"})[1].reason == "TooSlow"


@pytest.mark.parametrize(("fresh_baseline", "reason"), [(600, "Improved"), (535, "GainNotProven")])
def test_a_late_jobs_fix_is_published_though_it_costs_more_unless_the_job_was_late_by_chance(fresh_baseline, reason):
    def job(trial):
        return Run(400 if trial.settings else fresh_baseline if confirming(trial) else 600)

    spec = {"objective": {"minimize": "cost", "deadline": "9m"}, "limits": {"cores": 99, "memory": "999Gi"}}
    study, result = tune(job, lambda _: Suggestion({INSTANCES: "8"}, Origin.RULE), budget={"steps": 1}, **spec)
    assert result.reason == reason
    if result.settings:
        assert "these settings meet it. The duration is 3" in result.message
        assert summarise(study, result).saving.startswith("-")


def test_earlier_tunings_tell_the_noise_and_a_quiet_cluster_needs_fewer_runs():
    def confirmation_runs(noise):
        jobs = (Simulator(scripted(600, tuned, 606, tuned - 5), noise) for tuned in range(470, 560, 10))
        studies = (job.run_to_end(Study(plan_for(budget={"steps": 1}), []), explore)[0] for job in jobs)
        return sum(count(study, Role.CONFIRMATION) for study in studies)

    def noise_after(sigma):
        rng = random.Random(0)

        def job(trial):
            return Run((480 if trial.settings else 600) * rng.lognormvariate(0, sigma))

        studies = [tune(job, budget={"steps": 1})[0] for _ in range(12)]
        return ExperienceStore([run for study in studies for run in runs_of(study.request())]).noise()

    quiet, rough = noise_after(0.02), noise_after(0.12)
    assert (quiet, rough) == pytest.approx((0.02, 0.12), rel=0.35)
    assert confirmation_runs(quiet) < confirmation_runs(None) < confirmation_runs(rough)
    assert ExperienceStore().noise() is None


def test_a_run_whose_stages_show_a_mishap_counts_for_less():
    def gain(fetch_wait_ms):
        waiting = {"Shuffle Read Metrics": {"Fetch Wait Time": fetch_wait_ms}}
        metrics = stored_metrics(profile_of([StagePlan([140] * 16, metrics=waiting)]))
        times = scripted(600, 560, 600, 480)
        _, result = tune(lambda t: replace(times(t), metrics=metrics if t.number == 1 else None), budget={"steps": 1})
        return result.confirmation.evidence.gain

    assert gain(0) < gain(20_000) == pytest.approx(0.2, abs=0.01)


def test_a_winner_that_misses_the_deadline_once_is_not_published():
    _, result = tune(
        lambda trial: Run(700 if trial.number == 3 else 600),
        advised,
        objective={"minimize": "cost", "deadline": "11m"},
        budget={"steps": 1},
    )
    assert result.reason == "DeadlineMissed"


def test_the_search_leaves_enough_for_the_confirmation():
    study, result = tune(any_change_halves, budget={"steps": 100, "time": "2h"})
    assert result.verdict == Verdict.IMPROVED and study.made(Role.STEP) < 10


def test_a_budget_that_cannot_hold_a_proof_says_so():
    study, result = tune(any_change_halves, budget={"time": "30m"})
    assert (result.verdict, len(study.trials)) == (Verdict.UNCONFIRMED, 1)


@pytest.mark.parametrize("seed", range(40))
def test_whatever_happens_the_caps_hold(seed):
    rng = random.Random(seed)
    caps = {"steps": rng.randrange(8), "time": f"{rng.randrange(5, 400)}m", "coreHours": rng.uniform(0.5, 60)}
    plan = plan_for(budget=caps, training={"trials": rng.randrange(3)}, seed=seed, limits={"cores": 20})
    promised = budget.max_launches(Study(plan, []))

    def job(trial):
        cause = rng.choice([Cause.DRIVER_PREEMPTED, Cause.UNKNOWN, Cause.EXECUTOR_HEAP, Cause.JOB_ERROR])
        seconds = any_change_halves(trial).seconds * rng.lognormvariate(0, 0.4)
        return Run(seconds, cause if rng.random() < 0.25 else None, neighbour_cpu=rng.choice([0, 0, 0, 0.5]))

    study, _ = simulate(Study(plan, []), job)
    left = budget.left(study)
    assert len(study.trials) <= promised and left.seconds >= 0 and left.core_hours >= 0
    assert all(plan.size(trial.spec.settings).total.within(plan.limits) for trial in study.trials)


def test_a_small_space_is_searched_with_no_repeats():
    pinned = {key: {"pinned": True} for key in plan_for().space.parameters}
    study, _ = tune(
        lambda trial: Run(600), parameters=pinned | {"spark.sql.shuffle.partitions": {"min": 199, "max": 202}}
    )
    assert sorted(trial.spec.settings["spark.sql.shuffle.partitions"] for trial in study.searched) == [
        "199",
        "201",
        "202",
    ]


def test_after_the_budget_is_raised_a_new_winner_needs_its_own_confirmation():
    study, first = tune(any_change_halves, budget={"steps": 1})
    known = [trial.spec.settings for trial in study.trials]

    def go_on(seconds_when_confirming):
        def job(trial):
            if trial.settings in known:
                return any_change_halves(trial)
            return Run(seconds_when_confirming if confirming(trial) else 200)

        return simulate(replace(study, plan=plan_for(budget={"steps": 2})), job)

    assert simulate(study, any_change_halves) == (study, first)
    longer, second = go_on(200)
    assert second.settings not in known and count(longer, Role.CONFIRMATION) == 5
    assert go_on(600)[1].settings == first.settings


def test_a_lucky_second_does_not_buy_more_memory():
    lean = {"spark.sql.shuffle.partitions": "100"}
    fat = lean | {"spark.driver.memory": "8192m"}

    def job(trial):
        return Run(296 if trial.settings == fat else any_change_halves(trial).seconds)

    def in_turn(study):
        return Suggestion([lean, fat][len(study.searched)], Origin.RANDOM)

    assert tune(job, in_turn, budget={"steps": 2}, limits={"memory": "64Gi"})[1].settings == lean


def test_a_rescue_under_raised_limits_drops_the_changes_that_did_not_help():
    def job(trial):
        return Run(600) if "spark.driver.memory" in trial.settings else Run(100, Cause.DRIVER_HEAP)

    pinned = {"spark.executor.instances": {"pinned": True}}
    study, _ = tune(job, advised, parameters=pinned, budget={"steps": 2})
    roomier = plan_for(parameters=pinned, budget={"steps": 3}, limits={"memory": "64Gi"})
    assert simulate(replace(study, plan=roomier), job, advised)[1].settings == {"spark.driver.memory": "4096m"}


@pytest.mark.parametrize(("read_mib", "verdict"), [(50_000, Verdict.IMPROVED), (10, None)])
def test_a_tenfold_gain_is_judged_by_the_work_that_the_run_did(read_mib, verdict):
    def job(trial):
        metrics = CALM.model_copy(update={"input_mib": read_mib}) if trial.settings else CALM
        return Run(60 if trial.settings else 600, metrics=None if confirming(trial) else metrics)

    assert tune(job)[1].verdict == verdict


def test_a_baseline_that_completes_after_losing_an_executor_to_memory_gets_more():
    def job(trial):
        return Run(400) if "spark.executor.memory" in trial.settings else Run(600, memory_loss=Cause.EXECUTOR_HEAP)

    study, result = tune(job, advised, limits={"memory": "100Gi"}, budget={"steps": 4})
    assert (study.searched[0].spec.origin, result.verdict) == ("more-memory", Verdict.IMPROVED)


def test_a_job_may_outgrow_todays_nodes_until_no_autoscaler_has_come():
    node = {"status": {"allocatable": {"cpu": 10, "memory": "64Gi"}}}
    study, more = (
        Study(plan_for(capacity=Capacity([node]), limits={"cores": 64, "memory": "256Gi"}), []),
        {INSTANCES: "8"},
    )
    assert not study.constraint_violation(more)
    study, _ = simulate(study, lambda trial: Run(600, Cause.EXECUTORS_UNSCHEDULABLE if trial.settings else None))
    assert "none were added" in study.constraint_violation(more)


def test_a_rerun_of_the_baseline_that_hangs_is_stopped():
    study, _ = tune(
        lambda trial: Run(80_000) if confirming(trial) and not trial.settings else any_change_halves(trial),
        budget={"steps": 1},
    )
    assert max(trial.status.run_seconds for trial in study.trials) < 2500


def test_a_trials_deadline_is_what_is_left_of_the_tighter_cap():
    baseline = TrialSpec(number=0, role=Role.BASELINE)
    assert most_seconds(Study(plan_for(budget={"time": "1h"}), [], elapsed_seconds=600), baseline) == 3000
    assert most_seconds(Study(plan_for(budget={"coreHours": 4.5}), []), baseline) == 1800
