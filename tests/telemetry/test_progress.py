import pytest

from sparktune.api.trial import TrialStatus
from sparktune.telemetry.progress import ProgressWatch
from tests.search.test_auto import CALM

TIMEOUT = 1800
FINISHED = "INFO TaskSetManager: Finished task 3.0 in stage 1.0\n"
STARVED = "WARN TaskSchedulerImpl: Initial job has not accepted any resources\n"


def stopped_at(metrics_at, log=""):
    watch = ProgressWatch(0)
    for second in range(0, 86_400, 100):
        figures = metrics_at(second)
        metrics = None if figures is None else CALM.model_copy(update={"source": "Rest", "asked_at": second} | figures)
        if watch.seconds_without_progress(TrialStatus(run_seconds=second, metrics=metrics), TIMEOUT, lambda _: log):
            return second
    return None


@pytest.mark.parametrize(
    ("metrics_at", "log", "second"),
    [
        (lambda second: {"tasks": 1 + second}, "", None),
        (lambda second: {"input_mib": second}, "", None),
        (lambda second: {"tasks": 1 + min(second, 500), "task_seconds": second}, "waiting for a lock\n", 2400),
        (lambda second: None, FINISHED, None),
        (lambda second: None, "the job's own output\n", None),
        (lambda second: None, STARVED, 7300),
        (lambda second: None, "", 7300),
    ],
)
def test_a_run_is_stopped_only_when_nothing_shows_progress(metrics_at, log, second):
    assert stopped_at(metrics_at, log) == second
