"""Picks the settings of an online step. This module loads torch."""

import numpy as np

from sparktune.api.model import Run
from sparktune.api.trial import NodeLoad, Outcome, Role
from sparktune.learning import transitions
from sparktune.learning.agent import trained_agent
from sparktune.learning.experience import Memory, runs_of
from sparktune.spark.space import Vector
from sparktune.study.advice import advise
from sparktune.study.exploration import Proposal, explore, from_vector, generator, launchable
from sparktune.study.history import Study

_ENOUGH_RUNS = 8
"""Of the job itself, before its critics are asked ahead of any advice."""
_CANDIDATES = 256
_SETTINGS_A_CANDIDATE = 3
_STEP = 0.25


def propose(study: Study, prior: Memory, load: NodeLoad | None) -> Proposal | None:
    if not len(study.plan.space):
        return None
    own = runs_of(study)
    if not own:
        # With no run that works there is no reward yet, so there is nothing for TD3 to go by.
        return (study.plan.spec.strategy == "auto" and (_recall(study, prior) or advise(study))) or explore(study)
    state = transitions.state(load, own[0])
    if study.plan.spec.strategy == "deepcat":
        return _deepcat(study, prior, state) or explore(study)
    known = study.made(Role.TRAINING) + sum(run.workload == study.plan.workload_key for run in prior.runs)
    critics_turn = known >= _ENOUGH_RUNS and study.made(Role.STEP) % 2 == 1
    opening = _recall(study, prior) or (None if critics_turn else advise(study))
    return opening or _near_best(study, prior, state) or explore(study)


def _deepcat(study: Study, prior: Memory, state: Vector) -> Proposal | None:
    agent, rng = trained_agent(study, prior), generator(study)
    action = agent.recommend(state, rng)
    for _ in range(_CANDIDATES):
        if settings := from_vector(study, action):
            return Proposal(settings, "td3")
        # It rounded to settings that were tried already.
        action = (action + rng.normal(0, agent.config.screen.noise, action.shape)).clip(0, 1)
    return None


def _recall(study: Study, prior: Memory) -> Proposal | None:
    """The best that earlier tunings of this very job found."""
    plan = study.plan

    def objective(run: Run) -> float:
        return (run.cost if plan.minimizes_cost else run.seconds) or np.inf

    allowed = study.allowed_seconds
    earlier = [
        run
        for run in prior.runs
        if run.workload == plan.workload_key and run.outcome == Outcome.SUCCEEDED and (run.seconds or 0) <= allowed
    ]
    if not earlier or any(trial.spec.origin == "recalled" for trial in study.trials):
        return None
    settings = launchable(study, transitions.numbers(plan.space, min(earlier, key=objective)))
    return Proposal(settings, "recalled") if settings else None


def _near_best(study: Study, prior: Memory, state: Vector) -> Proposal | None:
    """The Twin-Q screen around the best run: of many small changes, the one that the critics like most."""
    agent, rng, space = trained_agent(study, prior), generator(study), study.plan.space
    best = space.encode(study.incumbent.spec.settings if study.incumbent else {})
    moved = rng.random((_CANDIDATES, len(space))).argsort(axis=1) < _SETTINGS_A_CANDIDATE
    steps = rng.normal(0, _STEP, moved.shape) + (agent.td3.act(state) - best) / 2
    drawn = (from_vector(study, vector) for vector in (best + moved * steps).clip(0, 1))
    candidates = list(filter(None, drawn))
    if not candidates:
        return None
    values = agent.td3.smaller_q(state, np.array([space.encode(settings) for settings in candidates]))
    return Proposal(candidates[values.argmax()], "twin-q")
