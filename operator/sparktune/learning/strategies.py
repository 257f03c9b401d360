"""Picks the settings of an online step. This module loads torch."""

from sparktune.api.trial import NodeLoad
from sparktune.learning import auto, transitions
from sparktune.learning.agent import trained_agent
from sparktune.learning.experience import Memory, runs_of
from sparktune.study.exploration import Proposal, explore, from_vector, generator
from sparktune.study.history import Study

_REDRAWS = 256


def propose(study: Study, prior: Memory, load: NodeLoad | None) -> Proposal | None:
    if not len(study.plan.space):
        return None
    chosen = auto.propose(study, prior) if study.plan.spec.strategy == "auto" else _deepcat(study, prior, load)
    return chosen or explore(study)


def _deepcat(study: Study, prior: Memory, load: NodeLoad | None) -> Proposal | None:
    if not (own := runs_of(study)):
        return None  # with no run that works there is no reward yet, so there is nothing for TD3 to go by
    agent, rng = trained_agent(study, prior), generator(study)
    action = agent.recommend(transitions.state(load, own[0]), rng)
    for _ in range(_REDRAWS):
        if settings := from_vector(study, action):
            return Proposal(settings, "td3")
        # It rounded to settings that were tried already.
        action = (action + rng.normal(0, agent.config.screen.noise, action.shape)).clip(0, 1)
    return None
