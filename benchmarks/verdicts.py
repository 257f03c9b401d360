"""How often a verdict is wrong. Simulated jobs, real study code. The last line is JSON.

Steps are drawn at random: no setting matters to these jobs, so no strategy could do better, and
what is measured is the verdict alone. The study is not told of the drift or the outliers.
"""

import argparse
import json
import math
import statistics
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sparktune.api.status import Verdict
from sparktune.api.trial import Role, TrialSpec
from sparktune.tuning.study import Study

sys.path.insert(0, str(Path(__file__).parents[1]))
from testbed.simulation import Run, plan_for, simulate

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


SCENARIOS = [
    Scenario("no_gain_3", 0.03, 0, rough=True),
    Scenario("no_gain_10", 0.10, 0, rough=True),
    Scenario("gain_10_at_3", 0.03, 0.1, rough=False),
    Scenario("gain_50_at_3", 0.03, 0.5, rough=False),
    Scenario("gain_10_at_3_rough", 0.03, 0.1, rough=True),
    Scenario("gain_30_at_10_rough", 0.10, 0.3, rough=True),
    Scenario("no_gain_3_plain", 0.03, 0, rough=False),
    Scenario("no_gain_10_plain", 0.10, 0, rough=False),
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
        return Run(round(seconds))


def measure(scenario: Scenario, number: int, tunings: int) -> dict[str, float]:
    plan = plan_for()
    wins, covered, runs = 0, [], []
    for seed in range(tunings):
        job = NoisyJob(scenario, np.random.default_rng([number, seed]))
        study, result = simulate(Study(replace(plan, spec=plan.spec.model_copy(update={"seed": seed})), []), job)
        wins += result.verdict == Verdict.IMPROVED
        runs.append(sum(trial.spec.role == Role.CONFIRMATION for trial in study.trials))
        if result.confirmation and (evidence := result.confirmation.evidence):
            covered.append(evidence.low <= scenario.gain <= evidence.high)
    return {
        "win_rate": wins / tunings,
        "mean_confirmation_runs": round(statistics.fmean(runs), 2),
        "most_confirmation_runs": max(runs),
        "interval_coverage": round(statistics.fmean(covered), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tunings", type=int, default=1000)
    tunings = parser.parse_args().tunings
    results = {}
    for number, scenario in enumerate(SCENARIOS):
        results[scenario.name] = measure(scenario, number, tunings)
        print(scenario.name, results[scenario.name], flush=True)
    summary = {
        "false_win_rate": max(results[each.name]["win_rate"] for each in SCENARIOS if not each.gain),
        "detection_rate": results["gain_10_at_3"]["win_rate"],
        "most_confirmation_runs": max(result["most_confirmation_runs"] for result in results.values()),
        "tunings": tunings,
        "scenarios": results,
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
