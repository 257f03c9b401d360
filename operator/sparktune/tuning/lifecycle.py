"""A trial's life cycle: it is recorded, run under supervision, reviewed and saved."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

from sparktune.api.trial import Cause, Trial, TrialSpec, TrialStatus
from sparktune.tuning import supervision
from sparktune.tuning.decide import Suggest, next_action
from sparktune.tuning.result import Result
from sparktune.tuning.study import Study

Supervisor = Callable[[TrialStatus], tuple[Cause, str] | None]
"""It is told of a run's progress, and answers with a reason to stop the run if there is one."""

# The messages of these causes quote nothing of the job.
_STOPPED_BY_US = (Cause.SUSPENDED, Cause.BUDGET_SPENT, Cause.CUT_OFF, Cause.NO_PROGRESS, Cause.NOT_PICKED_UP)


class Runner(ABC):
    """A subclass says how trials are run and stored: on a cluster, on this machine or in a simulation."""

    lookahead_seconds: float
    """The longest time from one look at a run until it has been stopped after the next."""

    @abstractmethod
    def record(self, study: Study, spec: TrialSpec) -> Trial:
        """Stores the intent before anything is launched, so that after a crash the run is adopted, not repeated."""

    @abstractmethod
    def run(self, study: Study, trial: Trial, supervise: Supervisor) -> TrialStatus:
        """Takes the run as far as it can go for now. The status has an outcome once the run has ended."""

    @abstractmethod
    def save(self, trial: Trial, status: TrialStatus) -> None: ...

    @abstractmethod
    def redact(self, message: str) -> str: ...

    def elapsed_seconds(self, study: Study, status: TrialStatus) -> float:
        """A runner that waits for its runs must count the time that passes meanwhile."""
        return study.elapsed_seconds

    def start(self, study: Study, spec: TrialSpec) -> Study:
        trial = self.record(study, spec)
        return self.advance(study.with_trial(trial), trial)

    def advance(self, study: Study, trial: Trial) -> Study:
        def seen(status: TrialStatus) -> tuple[Study, Trial]:
            updated = trial.with_status(status)
            return replace(study.with_trial(updated), elapsed_seconds=self.elapsed_seconds(study, status)), updated

        status = self.run(study, trial, lambda status: supervision.stop_cause(*seen(status), self.lookahead_seconds))
        if status.outcome:
            if status.message and status.cause not in _STOPPED_BY_US:
                status.message = self.redact(status.message)
            status = supervision.review(*seen(status))
        self.save(trial, status)
        return seen(status)[0]

    def run_to_end(self, study: Study, suggest: Suggest) -> tuple[Study, Result]:
        """This is for a runner whose `run` waits until the run has ended."""
        while isinstance(action := next_action(study, suggest), TrialSpec):
            study = self.start(study, action)
        assert isinstance(action, Result), "nothing is running, so there is nothing to wait for"
        return study, action
