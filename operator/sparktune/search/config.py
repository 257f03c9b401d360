"""The constants of the search. Gains and losses are in log time, so 0.05 is about 5%."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RankingConfig:
    noise: float = 0.03  # single runs that differ by less than this share cannot be told apart
    max_slowdown: float = 1.1  # how much slower than the baseline a cost result with no deadline may be
    regression: float = 1.2  # a production run that takes this many times as long as it should has done harm


@dataclass(frozen=True)
class AutoConfig:
    max_own_runs: int = 80  # the Gaussian process takes time that is cubic in its runs
    advice_gain: float = 0.05  # what a rule's change is expected to gain, beyond what the models see in it
    change_penalty: float = 0.008  # what a change must gain to be worth a line of the answer
    price_penalty: float = 0.03  # what a faster job must gain for each unit of log price
    max_trim_loss: float = 0.02  # the expected loss up to which a trim drops further changes
    max_first_trim_loss: float = 0.4  # the same for the first change that it drops
    time_margin: float = 0.02  # a result must be in time in every run of its proof, not just on average
    least_recalled_gain: float = 0.15  # beyond the diagnosis, since the best of an earlier tuning was partly luck
    starts: int = 4  # how many of the best candidates are perturbed


@dataclass(frozen=True)
class SurrogateConfig:
    run_noise: float = 0.025
    slow_run_noise: float = 0.2  # added for each unit by which a run is slower than the best
    trial_cost_weight: float = 0.2  # what a trial's own extra time weighs against the gain that it may find
    failure_loss: float = 0.5  # what a failed trial is counted as wasting
    failure_rate: float = 0.04  # with as much memory for each task as has worked before
    failure_log_odds: float = 0.8  # added for each halving of that memory
    failure_amplitude: float = 4.0  # how far the job's own failures can move those log odds


@dataclass(frozen=True)
class SafeSearchConfig:
    min_safe_probability: float = 0.8  # of a step being no regression
    max_failure_probability: float = 0.1
    min_acquisition: float = 0.002  # a step that is worth less does not justify a run
    unmeasured_slot_share: float = 0.75  # of its slots that a job keeps when nothing tells how busy they are


RANKING, AUTO, SURROGATE, SAFE_SEARCH = RankingConfig(), AutoConfig(), SurrogateConfig(), SafeSearchConfig()


@dataclass(frozen=True)
class DiagnosisConfig:
    least_gain: float = 0.05  # for a change to be made together with others
    least_expected_improvement: float = 0.04  # under which a run, and the longer proof of a small gain, do not pay
    nearly_best: float = 0.9  # of the best gain, which a smaller change of size may settle for
    growth: float = 4  # of the input, at which a change must still hold
    most_loss_when_grown: float = 0.03
    time_margin: float = 1.04  # on a predicted time that must stay within the allowed slowdown
    driver_error: float = 0.15  # of the driver's own time, when it gets fewer cores
    far_from_default: float = 8
    unknown_effect: float = 0.3  # of the stages' time, for a setting that is that far from its default
    most_runs: int = 8


DIAGNOSIS = DiagnosisConfig()
