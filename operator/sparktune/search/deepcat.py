"""Strategy `deepcat`. Its agent is worked out from stored runs alone, so that a restart changes nothing."""

import base64
import copy
from contextlib import suppress

from cachetools import LRUCache

from sparktune.api.model import Run, Weights
from sparktune.api.trial import Role
from sparktune.search import transitions
from sparktune.search.experience import ExperienceStore, runs_of, signature
from sparktune.search.sampling import explore, from_vector, generator
from sparktune.search.strategy import Origin, Strategy, Suggestion, SuggestionRequest
from sparktune.spark.documents import digest
from sparktune_rl.deepcat import DeepCAT

_UPDATES_A_RUN = 20
_MOST_OFFLINE_UPDATES = 2000
_WARM_START_SHARE = 4
_REDRAWS = 256

_agents: LRUCache[str, DeepCAT] = LRUCache(32)


class DeepCat(Strategy):
    def suggest(self, request: SuggestionRequest) -> Suggestion | None:
        if not len(request.plan.space):
            return None
        if not (own := runs_of(request)):
            return explore(request)  # with no run that works there is no reward yet
        agent, rng = trained_agent(request, self.experience), generator(request)
        action = agent.recommend(transitions.state(request.load, own[0]), rng)
        for _ in range(_REDRAWS):
            if settings := from_vector(request, action):
                return Suggestion(settings, Origin.TD3)
            # It rounded to settings that were tried already.
            action = (action + rng.normal(0, agent.config.twin_q.noise, action.shape)).clip(0, 1)
        return explore(request)

    def weights(self, request: SuggestionRequest, job_uid: str) -> Weights | None:
        if not runs_of(request) or not len(request.plan.space):
            return None
        packed = base64.b64encode(trained_agent(request, self.experience).td3.weights()).decode()
        return Weights(signature=signature(request.plan), job=job_uid, safetensors=packed)


def trained_agent(request: SuggestionRequest, prior: ExperienceStore) -> DeepCAT:
    """Trains offline on the model's runs and the training trials, then fine-tunes after each later run."""
    plan = request.plan
    early = {trial.uid for trial in request.trials if trial.role in (Role.BASELINE, Role.TRAINING)}
    own = runs_of(request)
    offline = prior.runs + [run for run in own if run.uid in early]
    online = [run for run in own if run.uid not in early]
    setup = [plan.spec.document(), signature(plan), prior.weights and prior.weights.safetensors]
    keys = [digest([setup, [run.document() for run in offline]], 32)]
    for run in online:
        keys.append(digest([keys[-1], run.document()], 32))
    done = max((count for count, key in enumerate(keys) if key in _agents), default=0)
    if keys[done] not in _agents:
        _agents[keys[0]] = _train_offline(request, offline, prior.weights)
    agent = _agents[keys[done]]
    for key, run in zip(keys[done + 1 :], online[done:], strict=True):
        agent = copy.deepcopy(agent)
        agent.fine_tune(transitions.transition(plan, run))
        _agents[key] = agent
    return agent


def offline_updates(runs: int) -> int:
    return min(_MOST_OFFLINE_UPDATES, _UPDATES_A_RUN * runs)


def _train_offline(request: SuggestionRequest, runs: list[Run], weights: Weights | None) -> DeepCAT:
    plan = request.plan
    experience = [transitions.transition(plan, run) for run in runs]
    agent = DeepCAT(transitions.STATE_SIZE, len(plan.space), plan.spec.seed)
    updates = offline_updates(len(runs))
    # Weights are only a cache: if they are damaged, the runs give them again.
    with suppress(ValueError):
        if weights:
            agent.td3.load(base64.b64decode(weights.safetensors))
            updates //= _WARM_START_SHARE
    agent.train(experience, updates)
    return agent
