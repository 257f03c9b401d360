"""SparkTuningHistory: all that a policy knows of one recurring job. One object, so that no write is half done."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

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


class Choice(Model):
    purpose: Purpose = Purpose.OWN
    settings: dict[str, str] = Field(default_factory=dict)
    """What differs from the user's own."""
    reasons: dict[str, str] = Field(default_factory=dict)


class ProductionRun(Model):
    name: str
    uid: str
    generation: int = 1
    number: int
    fingerprint: str
    """Stands for the user's own settings."""
    sizes: str | None = None
    """Stands for their sizes alone."""
    code: str | None = None
    """Stands for its image, main file, libraries and plugins."""
    purpose: Purpose = Purpose.OWN
    settings: dict[str, str] = Field(default_factory=dict)
    work: float | None = None
    """How much it had to do, in the unit of `workKind`."""
    work_kind: Literal["Annotation", "Input"] | None = None
    status: TrialStatus = Field(default_factory=TrialStatus)

    @property
    def completed(self) -> bool:
        return self.status.outcome == Outcome.SUCCEEDED

    @property
    def timed(self) -> bool:
        """Its time can be compared with other runs'."""
        return self.completed and not self.status.disturbed

    @property
    def failed(self) -> bool:
        return bool(self.status.memory_loss) or self.status.outcome not in (
            None,
            Outcome.SUCCEEDED,
            Outcome.INTERRUPTED,
        )


class Finding(Model):
    """Settings, and how they did against the user's own on the same work."""

    settings: dict[str, str] = Field(default_factory=dict)
    reasons: dict[str, str] = Field(default_factory=dict)
    origin: str = ""
    outcome: Outcome = Outcome.SUCCEEDED
    time_ratio: float = 1
    cost_ratio: float = 1
    since: int = 0
    """The number of the first run that counts as evidence of it."""
    was_promoted: bool | None = None
    """It has passed a proof before, so one bad run does not end a new one."""


class MemoryNeed(Model):
    readings: int = 0
    heap_mib: float = 0
    """The most heap that an executor has had in use."""
    heap_a_core_mib: float = 0
    off_heap_mib: float = 0
    """The same for Spark's off-heap pool. Like the heap's figures, it is zero while it is unknown."""
    off_heap_a_core_mib: float = 0
    ran_out: bool = False


class Progress(Model):
    """It starts over when the user's own settings change."""

    fingerprint: str = ""
    sizes: str | None = None
    code: str | None = None
    reproving_since: int | None = None
    """The first run of new code, until the good settings have held up with it."""
    policy_key: str = ""
    """Stands for the policy's spec."""
    good: Finding = Field(default_factory=Finding)
    """The last good settings."""
    step: Finding | None = None
    """Chosen, and not yet run to its end."""
    candidate: Finding | None = None
    """A step that is being confirmed."""
    tried: list[Finding] = Field(default_factory=list)
    steps: int = 0
    fruitless: int = 0
    harms: int = 0
    balance: float = 0
    """What this search has gained, in runs of the user's own settings."""
    resting: bool = False
    usual_seconds: float | None = None
    """Of the good settings, when the search came to rest."""
    back_to: Literal["Good", "Own"] | None = None
    """Where the next run goes, after one that failed or was too slow."""
    strike: int | None = None
    """The last such run of the good settings."""
    withdrawn: list[dict[str, str]] = Field(default_factory=list)
    """Settings that were good and then did harm."""
    need: MemoryNeed = Field(default_factory=MemoryNeed)
    controller: FuzzyState | None = None
    late: str | None = None
    """Why the deadline cannot be met, if so."""


class Decision(Model):
    """What the webhook does. Both choices have passed a dry run."""

    fingerprint: str
    sizes: str | None = None
    code: str | None = None
    """A run of any other code gets `meanwhile`. Absent where the code changes too often to wait for it to settle."""
    policy_key: str
    essential: bool | None = None
    """Without these settings the job would run out of memory, or miss its deadline."""
    next: Choice
    meanwhile: Choice
    """For runs that start while an unproven one is under way."""


class HistorySpec(Model):
    format_version: int = FORMAT_VERSION
    job: str
    state: str = "Observing"
    message: str = ""
    seen: int = 0
    """Runs so far, finished or not."""
    finished: int = 0
    cost: float = 0
    saved: float = 0
    saving: str = "0%"
    runs: list[ProductionRun] = Field(default_factory=list)
    """The latest."""
    forgotten_until: datetime | None = None
    """Applications that were created no later than this are not counted again."""
    progress: Progress = Field(default_factory=Progress)
    decision: Decision | None = None
