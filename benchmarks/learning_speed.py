"""How fast sparktune learns and picks. Run it on a quiet machine. The last line is JSON.

TD3's updates are timed in turns with Stable-Baselines3's, on one thread, with the same networks and batch.
Picks are timed on simulated experience, since only its size matters.
"""

import json
import statistics
import sys
import time
import tracemalloc
from pathlib import Path

import gymnasium
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger

from sparktune.search import transitions
from sparktune.search.experience import ExperienceStore, runs_of
from sparktune.tuning.study import Study
from sparktune_rl.deepcat import DeepCAT
from sparktune_rl.replay import Transition

sys.path.insert(0, str(Path(__file__).parents[1]))
from testbed.simulation import Run, plan_for, simulate, strategy_of

ACTION_SIZE, STORED, UPDATES, TURNS = 32, 2000, 300, 7
RUNS_PER_JOB = 100


class Spaces(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (transitions.STATE_SIZE,))
    action_space = gymnasium.spaces.Box(-1, 1, (ACTION_SIZE,))


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def update_rates():
    rng, ours = np.random.default_rng(0), DeepCAT(transitions.STATE_SIZE, ACTION_SIZE, 0)
    config = ours.config.td3
    theirs = stable_baselines3.TD3(
        "MlpPolicy",
        Spaces(),
        buffer_size=STORED,
        gamma=config.discount,
        tau=config.tau,
        policy_delay=config.policy_delay,
        policy_kwargs={"net_arch": [config.hidden_units] * 2},
        device="cpu",
    )
    theirs.set_logger(Logger(None, []))
    for _ in range(STORED):
        state, action, reward = rng.random(transitions.STATE_SIZE), rng.random(ACTION_SIZE), rng.normal()
        ours.replay.add(Transition(state, action, reward, state))
        theirs.replay_buffer.add(state, state, action, np.array(reward), np.array(False), [{}])
    turns = [
        (timed(lambda: ours.train([], UPDATES)), timed(lambda: theirs.train(UPDATES, config.batch_size)))
        for _ in range(TURNS)
    ]
    return [UPDATES / statistics.median(seconds) for seconds in zip(*turns, strict=True)]


def pick_figures(study, template, runs):
    """Returns the milliseconds of the first pick, which trains the critics, and of later picks, and the peak MiB."""

    def store_of(label):
        rng = np.random.default_rng(runs)
        drawn = [
            {"uid": f"{label}{number}", "workload": (job := f"job{number // RUNS_PER_JOB}"), "family": job}
            | {"seconds": rng.uniform(50, 200), "settings": study.plan.space.decode(rng.random(len(study.plan.space)))}
            for number in range(runs)
        ]
        return ExperienceStore(
            [template.model_copy(update=own | {"settings": template.settings | own["settings"]}) for own in drawn]
        )

    store, again = store_of("timed"), store_of("traced")
    first, *later = (timed(lambda: strategy_of(store)(study.request())) for _ in range(21))
    tracemalloc.start()
    strategy_of(again)(study.request())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1000 * first, 1000 * statistics.median(later), peak / 2**20


def main():
    torch.set_num_threads(1)
    ours, theirs = update_rates()
    rng = np.random.default_rng(0)
    begun = simulate(Study(plan_for(budget={"steps": 5}), []), lambda _: Run(rng.uniform(90, 110)))[0]
    study = Study(plan_for(limits={"cores": 64, "memory": "256Gi"}), begun.trials[:6])
    small, large = (pick_figures(study, runs_of(study.request())[0], runs) for runs in (2000, 20_000))
    figures = {"updates_a_second": ours, "sb3_updates_a_second": theirs, "updates_ratio": ours / theirs}
    for name, few, many in zip(("first_pick_ms", "pick_ms", "memory_mib"), small, large, strict=True):
        figures |= {name: few, f"{name}_growth": many / few}
    print(json.dumps({name: round(figure, 2) for name, figure in figures.items()}))


if __name__ == "__main__":
    main()
