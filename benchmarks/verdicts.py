"""How often a verdict is wrong. Simulated jobs, real study code. The last line is JSON.

No setting matters to these jobs, so no strategy could do better than random steps, and what is
measured is the verdict alone. The study is not told of the drift, the outliers or the cold start.
"""

import argparse
import json
import math
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from sparktune.api.status import Verdict
from sparktune.api.trial import Role, TrialSpec
from sparktune.search.experience import ExperienceStore, runs_of
from sparktune.search.plan import Plan
from sparktune.search.strategy import Origin, Suggestion
from sparktune.tuning.decide import Suggest
from sparktune.tuning.study import Study

sys.path.insert(0, str(Path(__file__).parents[1]))
from testbed.simulation import Run, Simulator, plan_for, simulate

BASELINE_SECONDS = 600
OUTLIER_RATE = 0.05


@dataclass(frozen=True)
class Scenario:
    name: str
    noise: float
    gain: float
    """Of every setting over the baseline's."""
    rough: bool
    """With drift and outliers."""
    steps: int = 10
    cold: bool = False
    """The first run takes 5% to 30% longer."""
    earlier_noise: float | None = None
    """The model holds three earlier tunings, of a job with this noise."""


SCENARIOS = [
    Scenario("no_gain_3", 0.03, 0, rough=True),
    Scenario("no_gain_10", 0.10, 0, rough=True),
    Scenario("gain_10_at_3", 0.03, 0.1, rough=False),
    Scenario("gain_50_at_3", 0.03, 0.5, rough=False),
    Scenario("gain_10_at_3_rough", 0.03, 0.1, rough=True),
    Scenario("gain_30_at_10_rough", 0.10, 0.3, rough=True),
    Scenario("no_gain_3_plain", 0.03, 0, rough=False),
    Scenario("no_gain_10_plain", 0.10, 0, rough=False),
    *(
        Scenario(f"{name}_no_gain_{noise}{'' if rough else '_plain'}", noise / 100, 0, rough, steps, cold)
        for name, steps, cold in (("one_step", 1, False), ("one_step_cold", 1, True), ("three_steps_cold", 3, True))
        for noise in (3, 10)
        for rough in (False, True)
    ),
    *(
        Scenario(f"one_step_cold_gain_{gain}_at_3{'_rough' if rough else ''}", 0.03, gain / 100, rough, 1, cold=True)
        for rough in (False, True)
        for gain in (13, 20, 40, 60)
    ),
    *(
        Scenario(
            f"earlier_{earlier}_gain_{gain}_at_{noise}{'_rough' if rough else ''}",
            noise / 100,
            gain / 100,
            rough,
            1,
            cold=True,
            earlier_noise=earlier / 100,
        )
        for earlier, noise, gain in ((3, 3, 0), (10, 10, 0), (3, 10, 0), (3, 3, 13), (3, 3, 20))
        for rough in (False, True)
    ),
]


class NoisyJob:
    """Log-normal noise. If rough, also a steady trend, a random walk, and runs 1.3 to 3 times as long."""

    def __init__(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.scenario, self.rng = scenario, rng
        self.trend = rng.normal(0, scenario.noise / 3)
        self.level = 0.0

    def __call__(self, trial: TrialSpec) -> Run:
        scenario, rng = self.scenario, self.rng
        seconds = BASELINE_SECONDS * (1 - scenario.gain if trial.settings else 1)
        seconds *= math.exp(rng.normal(0, scenario.noise))
        if scenario.rough:
            self.level += self.trend + rng.normal(0, scenario.noise / 3)
            seconds *= math.exp(self.level) * (rng.uniform(1.3, 3) if rng.random() < OUTLIER_RATE else 1)
        if scenario.cold and trial.number == 0:
            seconds *= rng.uniform(1.05, 1.3)
        return Run(round(seconds))


@cache
def search(steps: int) -> tuple[Plan, Suggest]:
    """Draws the random steps once for all tunings, since drawing them costs far more than judging them."""
    plan = plan_for(budget={"steps": steps})
    drawn = simulate(Study(plan, []), lambda _: Run(BASELINE_SECONDS))[0].searched
    return plan, lambda request: Suggestion(drawn[steps - request.steps_left].settings, Origin.RANDOM)


def noise_of_earlier_tunings(scenario: Scenario, rng: np.random.Generator) -> float | None:
    plan, suggest = search(1)
    earlier = replace(scenario, noise=scenario.earlier_noise, gain=0.2)
    studies = [simulate(Study(plan, []), NoisyJob(earlier, rng), suggest)[0] for _ in range(3)]
    return ExperienceStore([run for study in studies for run in runs_of(study.request())]).noise()


def measure(scenario: Scenario, tunings: int, first_seed: int) -> dict[str, float]:
    plan, suggest = search(scenario.steps)
    wins, covered, runs, launches = 0, [], [], []
    for seed in range(first_seed, first_seed + tunings):
        rng = np.random.default_rng([SCENARIOS.index(scenario), seed])
        noise = noise_of_earlier_tunings(scenario, rng) if scenario.earlier_noise else None
        study, result = Simulator(NoisyJob(scenario, rng), noise).run_to_end(Study(plan, []), suggest)
        launches.append(len(study.trials))
        wins += result.verdict == Verdict.IMPROVED
        runs.append(sum(trial.spec.role == Role.CONFIRMATION for trial in study.trials))
        if result.confirmation and (evidence := result.confirmation.evidence):
            covered.append(evidence.low <= scenario.gain <= evidence.high)
    return {
        "win_rate": wins / tunings,
        "mean_runs": round(statistics.fmean(launches), 2),
        "mean_confirmation_runs": round(statistics.fmean(runs), 2),
        "most_confirmation_runs": max(runs),
        "interval_coverage": round(statistics.fmean(covered), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tunings", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    options, results = parser.parse_args(), {}
    with ProcessPoolExecutor() as pool:
        rows = pool.map(partial(measure, tunings=options.tunings, first_seed=options.first_seed), SCENARIOS)
        for scenario, row in zip(SCENARIOS, rows, strict=True):
            results[scenario.name] = row
            print(scenario.name, row, flush=True)
    summary = {
        "false_win_rate": max(results[each.name]["win_rate"] for each in SCENARIOS if not each.gain),
        "detection_rate": results["gain_10_at_3"]["win_rate"],
        "rough_detection_rate": min(
            results[name]["win_rate"] for name in ("gain_10_at_3_rough", "gain_30_at_10_rough")
        ),
        "interval_coverage": min(result["interval_coverage"] for result in results.values()),
        "most_confirmation_runs": max(result["most_confirmation_runs"] for result in results.values()),
        "tunings": options.tunings,
        "scenarios": results,
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
