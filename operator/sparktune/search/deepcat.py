"""Strategy `deepcat`. Its agent is worked out from stored runs alone, so that a restart changes nothing."""

import base64
import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from cachetools import LRUCache

from sparktune.analysis.stored_profile import profile_of
from sparktune.api.model import Run, Weights
from sparktune.api.trial import Role
from sparktune.search import transitions
from sparktune.search.diagnosis import proposals_for
from sparktune.search.experience import ExperienceStore, runs_of, signature
from sparktune.search.plan import Plan
from sparktune.search.sampling import explore, from_vector, generator, launchable
from sparktune.search.strategy import Origin, Strategy, Suggestion, SuggestionRequest
from sparktune.search.twin import Twin
from sparktune.spark.documents import digest
from sparktune.spark.space import Vector
from sparktune_rl.deepcat import DeepCAT

_UPDATES_A_RUN = 20
_MOST_OFFLINE_UPDATES = 2000
_WARM_START_SHARE = 4
_REDRAWS = 256
_TWIN_ROUNDS, _TWIN_UPDATES_A_ROUND = 12, 250
_TWIN_EPISODES_A_ROUND, _TWIN_STAGES_A_ROUND = 150, 3000  # An episode takes time in proportion to the job's stages.
_EXPLORATION_NOISE = 0.2
_KEPT_EPISODES = 64

_agents: LRUCache[str, DeepCAT] = LRUCache(32)
_twins: LRUCache[str, Twin] = LRUCache(8)


class DeepCat(Strategy):
    enough_runs = _MOST_OFFLINE_UPDATES // _UPDATES_A_RUN
    """With fewer runs of the job than this, the agent trains on the job's twin."""

    def suggest(self, request: SuggestionRequest) -> Suggestion | None:
        if lessons := self._twin_lessons(request):
            return _step_from_twin(request, lessons)
        if not len(request.plan.space):
            return None
        if not (own := runs_of(request)):
            return explore(request)  # with no run that works there is no reward yet

        def step(action: Vector) -> Suggestion | None:
            return Suggestion(settings, Origin.TD3) if (settings := from_vector(request, action)) else None

        state = transitions.state(request.load, own[0])
        return _recommend(request, trained_agent(request, self.experience), state, step) or explore(request)

    def weights(self, request: SuggestionRequest, job_uid: str) -> Weights | None:
        """A twin's agent has actions of its own, which no signature describes, and the next baseline gives it again."""
        if not runs_of(request) or not len(request.plan.space) or self._twin_lessons(request):
            return None
        packed = base64.b64encode(trained_agent(request, self.experience).td3.weights()).decode()
        return Weights(signature=signature(request.plan), job=job_uid, safetensors=packed)

    def _twin_lessons(self, request: SuggestionRequest) -> list[Run]:
        """Returns the job's real runs to train on beside the twin, the baseline first, or none if it gets no twin."""
        baseline = request.baseline
        if not baseline or baseline.status.memory_loss or not profile_of(baseline.status):
            return []
        earlier = [run for run in self.experience.runs if run.family == request.plan.family_key]
        runs = sorted(runs_of(_offline(request)), key=lambda run: run.uid != baseline.uid) + earlier
        return runs if len(runs) < self.enough_runs else []


def _offline(request: SuggestionRequest) -> SuggestionRequest:
    early = (
        trial for trial in request.trials if trial.role in (Role.BASELINE, Role.TRAINING) or trial is request.baseline
    )
    return replace(request, trials=list(early))


def _recommend(
    request: SuggestionRequest, agent: DeepCAT, state: Vector, step: Callable[[Vector], Suggestion | None]
) -> Suggestion | None:
    rng = generator(request)
    action = agent.recommend(state, rng)
    for _ in range(_REDRAWS):
        if suggestion := step(action):
            return suggestion
        # It rounded to settings that were tried already, or that are not worth a run.
        action = (action + rng.normal(0, agent.config.twin_q.noise, action.shape)).clip(0, 1)
    return None


def _step_from_twin(request: SuggestionRequest, lessons: list[Run]) -> Suggestion | None:
    plan, offline = request.plan, _offline(request)
    if not (request.baseline and (proposals := proposals_for(offline, request.baseline))):
        return None
    setup = [plan.spec.document(), signature(plan), repr([plan.baseline, request.evidence, offline.profiles])]
    key = digest([setup, [run.document() for run in lessons]], 32)
    if key not in _twins:
        _twins[key] = Twin(offline, proposals, lessons)
    twin = _twins[key]
    if not len(twin.actions.space):
        return None
    agent = _fine_tuned(request, twin.actions, key, lambda: _train_on_twin(twin, lessons))
    state, wide = transitions.state(request.load, lessons[0]), replace(request, plan=twin.plan)
    best = max(runs_of(request), key=partial(transitions.reward, plan))

    def step(action: Vector) -> Suggestion | None:
        settings = launchable(wide, twin.plan.space.numbers(twin.trimmed(action)), with_idle_keys=True)
        if not settings or (settings.keys() <= twin.known and not twin.may_beat(settings, best)):
            return None
        return Suggestion(settings, Origin.TD3, twin.reasons(settings))

    return _recommend(request, agent, state, step)


def _train_on_twin(twin: Twin, runs: list[Run]) -> DeepCAT:
    """The first round acts at random. Later rounds follow the actor with noise half of the time."""
    plan = twin.actions
    agent = DeepCAT(transitions.STATE_SIZE, len(plan.space), plan.spec.seed)
    rng, state = np.random.default_rng(plan.spec.seed), transitions.state(None, runs[0])
    real = [transitions.transition(plan, run) for run in runs]
    agent.train(real, 0)
    shape = min(_TWIN_EPISODES_A_ROUND, _TWIN_STAGES_A_ROUND // twin.stages), len(plan.space)
    for number in range(_TWIN_ROUNDS):
        guided = rng.normal(agent.td3.act(state), _EXPLORATION_NOISE, shape).clip(0, 1)
        actions = np.where(rng.random((shape[0], 1)) < (0.5 if number else 0), guided, rng.random(shape))
        played = [twin.episode(action, rng) for action in actions]
        agent.train(played, _TWIN_UPDATES_A_ROUND)
    # Among all of the twin's episodes, a real run would be drawn too seldom to correct it.
    agent.forget()
    agent.train([*played[:_KEPT_EPISODES], *real], 0)
    return agent


def trained_agent(request: SuggestionRequest, prior: ExperienceStore) -> DeepCAT:
    """Trains offline on the model's runs and the training trials, then fine-tunes after each later run."""
    plan, early = request.plan, {trial.uid for trial in _offline(request).trials}
    offline = prior.runs + [run for run in runs_of(request) if run.uid in early]
    setup = [plan.spec.document(), signature(plan), prior.weights and prior.weights.safetensors]
    key = digest([setup, [run.document() for run in offline]], 32)
    return _fine_tuned(request, plan, key, lambda: _train_offline(request, offline, prior.weights))


def _fine_tuned(request: SuggestionRequest, plan: Plan, offline_key: str, train: Callable[[], DeepCAT]) -> DeepCAT:
    early = {trial.uid for trial in _offline(request).trials}
    online, keys = [run for run in runs_of(request) if run.uid not in early], [offline_key]
    for run in online:
        keys.append(digest([keys[-1], run.document()], 32))
    done = max((count for count, key in enumerate(keys) if key in _agents), default=0)
    if keys[done] not in _agents:
        _agents[keys[0]] = train()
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
