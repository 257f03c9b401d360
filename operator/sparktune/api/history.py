"""A SparkTuningHistory holds all that a policy knows about one job. It is one object, so each write is atomic."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field

from sparktune.api.base import FORMAT_VERSION, Model
from sparktune.api.trial import Outcome, TrialStatus
from sparktune_rl.fuzzy import FuzzyState


class Purpose(StrEnum):
    OWN = "Own"
    PROVEN = "Proven"
    STEP = "Step"
    CONFIRMATION = "Confirmation"
    DEADLINE = "Deadline"

    @property
    def unproven(self) -> bool:
        return self in (Purpose.STEP, Purpose.CONFIRMATION)


class Origin(StrEnum):
    """Says where settings came from, if the policy's own search did not find them."""

    JOB = "job"
    RESCUE = "rescue"
    DEADLINE = "deadline"


class Choice(Model):
    purpose: Purpose = Purpose.OWN
    settings: dict[str, str] = Field(default_factory=dict)
    """These are the settings that differ from the user's own."""
    reasons: dict[str, str] = Field(default_factory=dict)


class ProductionRun(Model):
    name: str
    uid: str
    generation: int = 1
    number: int
    fingerprint: str
    """This is a digest of the user's own settings."""
    sizes: str | None = None
    """This is a digest of the sizes among those settings."""
    code: str | None = None
    """This is a digest of the image, main file, libraries and plugins."""
    purpose: Purpose = Purpose.OWN
    settings: dict[str, str] = Field(default_factory=dict)
    work: float | None = None
    """This says how much work the run had, in the unit of `workKind`."""
    work_kind: Literal["Annotation", "Input"] | None = None
    status: TrialStatus = Field(default_factory=TrialStatus)

    @property
    def completed(self) -> bool:
        return self.status.outcome == Outcome.SUCCEEDED

    @property
    def failed(self) -> bool:
        ended_badly = self.status.outcome not in (None, Outcome.SUCCEEDED, Outcome.INTERRUPTED)
        return ended_badly or bool(self.status.memory_loss)

    @property
    def ran_out_of_memory(self) -> bool:
        return self.status.outcome == Outcome.OUT_OF_MEMORY or bool(self.status.memory_loss)


class PriceCut(Model):
    """Marks settings that cost less for each second, and that the stage model expects to take about as long."""

    time_ratio: float
    """This is the predicted time, relative to the user's own settings."""
    error: float
    """This is the standard deviation of its logarithm."""


class Evaluation(Model):
    """Holds a set of settings, with its time and cost relative to the user's own settings on the same work."""

    settings: dict[str, str] = Field(default_factory=dict)
    reasons: dict[str, str] = Field(default_factory=dict)
    origin: str = ""
    """This says what chose the settings: a part of the search, or else job, rescue or deadline."""
    outcome: Outcome = Outcome.SUCCEEDED
    time_ratio: float = 1
    cost_ratio: float = 1
    since: int = 0
    """This is the number of the first run that counts as evidence for these settings."""
    was_promoted: bool | None = None
    """The settings were confirmed before, so one bad run does not end their new confirmation."""

    price_cut: PriceCut | None = None
    held: bool | None = None
    """No run has spoken against these settings, so a stride may go past them, or come back to them."""

    def counted_from(self, run_number: int) -> Self:
        return self.model_copy(update={"since": run_number})


class MemoryNeed(Model):
    readings: int = 0
    heap_mib: float = 0
    """This is the most heap that an executor has needed."""
    heap_a_core_mib: float = 0
    off_heap_mib: float = 0
    """An executor has used at most this much of Spark's off-heap pool. Each figure is zero while it is unknown."""
    off_heap_a_core_mib: float = 0
    cache_mib: float = 0
    """Cached data needs this much of `heapMib`, and needs more if fewer executors share it."""
    overhead_mib: float = 0
    """An executor has needed at most this much memory overhead."""
    overhead_a_core_mib: float = 0
    least_overhead_mib: float = 0
    """It has used at least this much. If its overhead is smaller, it lives on heap that the JVM has not touched."""
    python_a_core_mib: float = 0
    """A Python worker has needed at most this much of `spark.executor.pyspark.memory`."""
    driver_heap_mib: float = 0
    driver_overhead_mib: float = 0
    ran_out: bool = False


class Advice(Model):
    """Holds what the analysis of a run's profile has found."""

    checked_at: int = 0
    """This many runs had finished when the advice was last checked."""
    kinds: list[str] = Field(default_factory=list)
    settings: dict[str, str] = Field(default_factory=dict)
    reasons: dict[str, str] = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)
    """These are the findings that the user has to act on."""


class SizeForWork(Model):
    work: float
    """These settings hold the deadline for a run with up to this much work."""
    settings: dict[str, str] = Field(default_factory=dict)


class Progress(Model):
    """Stores the state machine. It is reset when the user's own settings change."""

    fingerprint: str = ""
    sizes: str | None = None
    code: str | None = None
    revalidating_since: int | None = Field(default=None, alias="reprovingSince")
    """This is the first run of new code. It is cleared once the good settings have held with that code."""
    policy_key: str = ""
    """This is a digest of the policy's spec."""
    good: Evaluation = Field(default_factory=Evaluation)
    """These are the last known good settings."""
    step: Evaluation | None = None
    """This step has been chosen, and its run has not finished."""
    candidate: Evaluation | None = None
    """This step is being confirmed."""
    tried: list[Evaluation] = Field(default_factory=list)
    steps: int = 0
    steps_without_gain: int = Field(default=0, alias="fruitless")
    regressions: int = Field(default=0, alias="harms")
    balance: float = 0
    """This says what the search's runs have gained or lost, in runs of the user's own settings."""
    converged: bool = Field(default=False, alias="resting")
    usual_seconds: float | None = None
    """This says how long the good settings took when the search converged."""
    rollback_to: Literal["Good", "Own"] | None = Field(default=None, alias="backTo")
    """This says which settings the next run gets, after a run that failed or was too slow."""
    last_bad_run: int | None = Field(default=None, alias="strike")
    """This is the number of the last run in which confirmed settings failed or were too slow."""
    withdrawn: list[dict[str, str]] = Field(default_factory=list)
    """Settings that were good and then regressed."""
    need: MemoryNeed = Field(default_factory=MemoryNeed)
    controller: FuzzyState | None = None
    late: str | None = None
    """This says why the deadline cannot be met. It is absent if it can."""
    advice: Advice | None = None
    expected: Choice | None = None
    """This size holds the deadline for the work that the next run is expected to have."""
    by_work: list[SizeForWork] | None = None
    correction: float | None = None
    """The fuzzy controller has found runs to take this much longer than the stage model says, in log time."""


class Decision(Model):
    """Holds the settings that the webhook gives to new runs. Both choices have passed a dry run."""

    fingerprint: str
    sizes: str | None = None
    code: str | None = None
    """A run of any other code gets `meanwhile`. It is absent if the code changes too often to wait for it."""
    policy_key: str
    essential: bool | None = None
    """Without these settings the job would run out of memory, or miss its deadline."""
    next: Choice
    meanwhile: Choice
    """This is the choice for runs that start while an unproven run is in progress."""
    by_work: list[SizeForWork] | None = None
    """A run that says how much work it has gets the first of these that is large enough, in place of `next`."""


class HistorySpec(Model):
    format_version: int = FORMAT_VERSION
    job: str
    state: str = "Observing"
    message: str = ""
    seen: int = 0
    """This is the number of runs so far, finished or not."""
    finished: int = 0
    cost: float = 0
    saved: float = 0
    saving: str = "0%"
    runs: list[ProductionRun] = Field(default_factory=list)
    """These are the latest runs."""
    forgotten_until: datetime | None = None
    """Applications that were created no later than this are not counted again."""
    progress: Progress = Field(default_factory=Progress)
    decision: Decision | None = None

    @property
    def current_runs(self) -> list[ProductionRun]:
        """Returns the runs since the user last changed the job's own settings."""
        return [run for run in self.runs if run.fingerprint == self.progress.fingerprint]
