import json
import math
import random

import pytest

from sparktune.errors import UserError
from sparktune.search import auto, deepcat
from sparktune.search.experience import MOST_RUNS, ExperienceStore, runs_of
from sparktune.tuning.study import Study
from testbed.simulation import Run, plan_for, simulate, strategy_of

PARTITIONS = "spark.sql.shuffle.partitions"
SEARCHED = (PARTITIONS, "spark.memory.fraction", "spark.shuffle.compress")
NARROW = {key: {"pinned": True} for key in plan_for().space.parameters if key not in SEARCHED}


def job(trial):
    """Fastest at 900 partitions, where no rule of thumb looks."""
    return Run(300 * (1 + min(1.5, abs(math.log(int(trial.settings.get(PARTITIONS, 200)) / 900)) / 2)))


def tune(memory=None, **spec):
    return simulate(Study(plan_for(parameters=NARROW, **spec), []), job, strategy_of(memory))[0]


@pytest.fixture(scope="module")
def memory():
    study = tune(training={"trials": 60}, budget={"steps": 0}, seed=100, strategy="deepcat")
    learned = ExperienceStore().adding(
        runs_of(study.request()), deepcat.DeepCat(ExperienceStore()).weights(study.request(), "first")
    )
    return ExperienceStore.read(learned.stored().document())


def test_deepcat_with_a_trained_model_spends_less_than_random_steps(memory):
    def mean_seconds(study):
        return sum(trial.status.seconds for trial in study.searched) / len(study.searched)

    for seed in range(2):
        learned = tune(memory, strategy="deepcat", budget={"steps": 3}, seed=seed)
        blind = tune(training={"trials": 10}, budget={"steps": 0}, seed=seed)
        assert mean_seconds(learned) < 0.85 * mean_seconds(blind)


def test_auto_starts_from_the_best_that_the_model_knows_of_the_job(memory):
    first = tune(memory, budget={"steps": 1}).searched[0]
    assert first.spec.origin == "recalled" and first.status.seconds == min(run.seconds for run in memory.runs)


@pytest.mark.parametrize("strategy", ["auto", "deepcat"])
def test_a_restart_between_steps_changes_nothing(strategy):
    def forgetful(request):
        deepcat._agents.clear()
        auto._transfer_model.cache_clear()
        return strategy_of()(request)

    steady = tune(strategy=strategy, budget={"steps": 4})
    assert simulate(Study(steady.plan, []), job, forgetful)[0].trials == steady.trials


def test_experience_carries_to_another_space_but_weights_do_not(memory):
    study = simulate(Study(plan_for(budget={"steps": 0}), []), job)[0]
    prior = memory.prior_for(study.request())
    assert (len(prior.runs), prior.weights) == (len(memory.runs), None)
    assert int(strategy_of(prior)(study.request()).settings[PARTITIONS]) > 500


def test_adding_a_study_twice_repeats_nothing():
    study = tune(budget={"steps": 1})
    assert ExperienceStore().adding(runs_of(study.request())).adding(runs_of(study.request())).runs == runs_of(
        study.request()
    )


def test_a_full_model_stays_under_a_mebibyte_and_keeps_the_rare_job():
    study = simulate(
        Study(plan_for(strategy="deepcat", training={"trials": 300}, budget={"steps": 0, "time": "999h"}), []), job
    )[0]
    runs, rng = runs_of(study.request()), random.Random(0)
    flood = [
        rng.choice(runs).model_copy(update={"uid": rng.randbytes(16).hex(), "seconds": rng.random()})
        for _ in range(3000)
    ]
    rare = runs[0].model_copy(update={"workload": "rare"})
    weights = deepcat.DeepCat(ExperienceStore()).weights(Study(study.plan, study.trials[:2]).request(), "job")
    stored = ExperienceStore([rare, *flood], weights).stored().document()
    kept = ExperienceStore.read(stored).runs
    assert len(json.dumps(stored)) < 900_000 and 1000 < len(kept) <= MOST_RUNS
    assert (kept[0], kept[-1]) == (rare, flood[-1])


@pytest.mark.parametrize(
    ("stored", "reason"), [({"formatVersion": 2}, "ModelTooNew"), ({"experience": "AAAA"}, "ModelDamaged")]
)
def test_a_model_that_cannot_be_read_is_refused(stored, reason):
    with pytest.raises(UserError) as caught:
        ExperienceStore.read(stored)
    assert caught.value.reason == reason
