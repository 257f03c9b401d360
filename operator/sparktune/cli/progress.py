"""Prints the table of trials that `tune` and `watch` show on standard error."""

from rich.console import Console
from rich.live import Live
from rich.table import Table

from sparktune.api.status import JobStatus
from sparktune.api.trial import Trial
from sparktune.spark import units

_COLUMNS = {"#": 3, "Role": 12, "Tried": 22, "Time": 7, "Outcome": 0}


class Progress:
    """Prints a line for each finished trial. On a terminal it also shows the running trials live."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._printed: set[str] = set()
        self._said = ""

    def __enter__(self) -> "Progress":
        self._console.print(_table([], header=True))
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, trials: list[Trial]) -> None:
        waiting = [trial for trial in trials if trial.uid not in self._printed]
        if finished := [trial for trial in waiting if trial.status.outcome]:
            self._console.print(_table(finished))
            self._printed |= {trial.uid for trial in finished}
        if self._live.is_started:
            self._live.update(_table([trial for trial in waiting if not trial.status.outcome]), refresh=True)

    def say(self, text: str) -> None:
        """Prints the text, unless it repeats the previous one."""
        if text != self._said:
            self._console.print(text, style="dim")
            self._said = text


def outcome_text(status: JobStatus, message: str) -> str:
    lines = ["", f"{status.verdict or 'Failed'}: {message}"]
    if status.speedup and status.baseline and status.best:
        lines.append(f"{status.baseline.duration} to {status.best.duration}, {status.speedup}.")
    for change in status.changes:
        lines += [f"  {change.key} {change.after}", f"    {change.reason}"]
    return "\n".join([*lines, *(status.remarks or [])])


def _table(trials: list[Trial], header: bool = False) -> Table:
    table = Table(box=None, pad_edge=False, show_header=header)
    for name, width in _COLUMNS.items():
        table.add_column(name, width=width or None, justify="right" if name in ("#", "Time") else "left")
    for trial in trials:
        status = trial.status
        details = [str(status.cause or ""), "disturbed by neighbours" if status.disturbed else ""]
        outcome = ", ".join(filter(None, [status.outcome or "running", *details]))
        seconds = units.duration_text(status.seconds or status.run_seconds)
        table.add_row(str(trial.spec.number), trial.spec.role, trial.spec.origin, seconds, outcome)
    return table
