"""What a search strategy is asked, and what it answers. docs/extending.md says how to add one."""

import pkgutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

from sparktune import safety
from sparktune.analysis.relevance import IDLE, relevance
from sparktune.analysis.stored_profile import profile_of
from sparktune.api.model import Weights
from sparktune.api.trial import NodeLoad, Role, TrialStatus
from sparktune.search.ranking import Ranking
from sparktune.spark.catalogue import Settings
from sparktune.spark.profile import RunProfile

if TYPE_CHECKING:
    from sparktune.search.experience import ExperienceStore

# They are named, not imported, so that only the process that learns loads torch.
STRATEGIES = {
    "auto": "sparktune.search.auto:Auto",
    "deepcat": "sparktune.search.deepcat:DeepCat",
    "safe": "sparktune.search.safe_search:SafeSearch",
}
KEEP_WEIGHTS = {"deepcat"}


class Origin(StrEnum):
    RANDOM = "random"
    RECALLED = "recalled"
    DIAGNOSIS = "diagnosis"
    RULE = "rule"
    GAUSSIAN_PROCESS = "gaussian-process"
    TRIM = "trim"
    TD3 = "td3"


@dataclass(frozen=True)
class Suggestion:
    settings: Settings
    origin: Origin
    reasons: dict[str, str] = field(default_factory=dict)  # by setting
    rule: str | None = None

    @property
    def label(self) -> str:
        """What is stored as a step's origin. A rule goes by its own name."""
        return self.rule or self.origin.value


@dataclass(frozen=True)
class Observation:
    """One result of some settings. It comes from a trial, or from a policy's estimate over production runs."""

    uid: str
    number: int
    role: Role
    settings: Settings
    status: TrialStatus
    origin: str = ""
    reasons: dict[str, str] = field(default_factory=dict)
    load: NodeLoad | None = None


@dataclass(frozen=True)
class SuggestionRequest(Ranking[Observation]):
    evidence: safety.Evidence
    steps_left: int = 1
    load: NodeLoad | None = None
    in_force: Settings = field(default_factory=dict)
    """The settings that a policy's production runs have now."""

    def _evidence(self) -> safety.Evidence:
        return self.evidence

    def reaching(self, *settings: Settings) -> "SuggestionRequest":
        """Returns the request with a search space that holds these settings."""
        return replace(self, plan=self.plan.reaching(settings))

    @cached_property
    def profiles(self) -> list[tuple[Settings, RunProfile]]:
        """These are the runs whose stages are known, each with the settings that it had."""
        found = ((trial.settings, profile_of(trial.status)) for trial in self.trials)
        return [(settings, profile) for settings, profile in found if profile]

    @cached_property
    def idle_keys(self) -> set[str]:
        """The settings that no run has given anything to act on, other than those that the user names."""
        shown = list(filter(None, (relevance(trial.status) for trial in self.trials if trial.status.measured)))
        unnamed = self.plan.space.parameters.keys() - self.plan.named.keys()
        return {key for key in unnamed if shown and all(run.get(key, 1) <= IDLE for run in shown)}


class Strategy(ABC):
    """It keeps no state, so that a restart changes nothing."""

    def __init__(self, experience: "ExperienceStore") -> None:
        self.experience = experience

    @abstractmethod
    def suggest(self, request: SuggestionRequest) -> Suggestion | None:
        """Returns settings that may be launched and have not been, or None if none are worth a run."""

    def weights(self, request: SuggestionRequest, job_uid: str) -> Weights | None:
        """Returns what a later tuning can start from, besides the runs."""
        return None


def load_strategy(name: str, experience: "ExperienceStore") -> Strategy:
    strategy: Strategy = pkgutil.resolve_name(STRATEGIES[name])(experience)
    return strategy
