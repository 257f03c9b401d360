"""The DeepCAT agent of a study, worked out from stored runs alone, so that a restart changes nothing."""

import base64
import copy
from collections import OrderedDict
from contextlib import suppress

import torch

from sparktune.api.model import Run, Weights
from sparktune.api.trial import Role
from sparktune.search import transitions
from sparktune.search.experience import ExperienceStore, runs_of, signature
from sparktune.spark.documents import digest
from sparktune.tuning.study import Study
from sparktune_rl.deepcat import DeepCAT

_UPDATES_A_RUN = 20
_MOST_OFFLINE_UPDATES = 2000
_WARM_START_SHARE = 4
_CACHED_AGENTS = 32

# Networks this small gain nothing from threads, and trials may be running on the other cores.
torch.set_num_threads(1)
_cache: OrderedDict[str, DeepCAT] = OrderedDict()


def trained_agent(study: Study, prior: ExperienceStore) -> DeepCAT:
    """Trained offline on the model's runs and the training trials, then fine-tuned after each later run."""
    plan = study.plan
    early = {trial.uid for trial in study.trials if trial.spec.role in (Role.BASELINE, Role.TRAINING)}
    own = runs_of(study)
    offline = prior.runs + [run for run in own if run.uid in early]
    online = [run for run in own if run.uid not in early]
    setup = [plan.spec.document(), signature(plan), prior.weights and prior.weights.safetensors]
    keys = [digest([setup, [run.document() for run in offline]], 32)]
    for run in online:
        keys.append(digest([keys[-1], run.document()], 32))
    done = max((count for count, key in enumerate(keys) if key in _cache), default=0)
    if keys[done] not in _cache:
        _remember(keys[0], _train_offline(study, offline, prior.weights))
    agent = _cache[keys[done]]
    for key, run in zip(keys[done + 1 :], online[done:], strict=True):
        agent = copy.deepcopy(agent)
        agent.fine_tune(transitions.transition(plan, run))
        _remember(key, agent)
    return agent


def final_weights(study: Study, prior: ExperienceStore, job_uid: str) -> Weights | None:
    """`auto` keeps none: its critics take under a second to train."""
    if study.plan.spec.strategy != "deepcat" or not runs_of(study) or not len(study.plan.space):
        return None
    packed = base64.b64encode(trained_agent(study, prior).td3.weights()).decode()
    return Weights(signature=signature(study.plan), job=job_uid, safetensors=packed)


def offline_updates(runs: int) -> int:
    return min(_MOST_OFFLINE_UPDATES, _UPDATES_A_RUN * runs)


def _train_offline(study: Study, runs: list[Run], weights: Weights | None) -> DeepCAT:
    plan = study.plan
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


def _remember(key: str, agent: DeepCAT) -> None:
    _cache[key] = agent
    while len(_cache) > _CACHED_AGENTS:
        _cache.popitem(last=False)
