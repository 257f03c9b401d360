"""Picks the settings of an online step. This module loads torch."""

from sparktune.api.trial import NodeLoad
from sparktune.search import auto, transitions
from sparktune.search.deepcat import trained_agent
from sparktune.search.experience import ExperienceStore, runs_of
from sparktune.search.sampling import Suggestion, explore, from_vector, generator
from sparktune.tuning.study import Study

_REDRAWS = 256


def propose(study: Study, prior: ExperienceStore, load: NodeLoad | None) -> Suggestion | None:
    if not len(study.plan.space):
        return None
    chosen = auto.propose(study, prior) if study.plan.spec.strategy == "auto" else _deepcat(study, prior, load)
    return chosen or explore(study)


def _deepcat(study: Study, prior: ExperienceStore, load: NodeLoad | None) -> Suggestion | None:
    if not (own := runs_of(study)):
        return None  # with no run that works there is no reward yet, so there is nothing for TD3 to go by
    agent, rng = trained_agent(study, prior), generator(study)
    action = agent.recommend(transitions.state(load, own[0]), rng)
    for _ in range(_REDRAWS):
        if settings := from_vector(study, action):
            return Suggestion(settings, "td3")
        # It rounded to settings that were tried already.
        action = (action + rng.normal(0, agent.config.twin_q.noise, action.shape)).clip(0, 1)
    return None
