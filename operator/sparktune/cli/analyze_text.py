"""Prints the result of `analyze` for a person."""

from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from sparktune.fleet.analysis import Fleet
from sparktune.fleet.jobs import JobReport, Question
from sparktune.report import fleet_text as words
from sparktune.spark.units import count_text, duration_text

_TABLE_ROWS, _SKIPPED_ROWS = 25, 10


def show(fleet: Fleet, question: Question, top: int, output: Path | None) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if fleet.jobs:
        console.print(words.headline(fleet), style="bold")
        console.print(words.prices(question.prices), style="dim")
        console.print(Padding(_table(fleet.jobs, max(top, _TABLE_ROWS)), (1, 0, 0, 0), expand=False))
    explained = [job for job in fleet.jobs if job.findings or job.notes or question.is_asked]
    for job in explained[:top]:
        _job(console, job, question)
    if len(explained) > top:
        console.print(
            f"\n{count_text(len(explained) - top, 'more job')} to see: raise --top, or use --output or --json."
        )
    if fleet.skipped:
        console.print(f"\nSkipped {count_text(len(fleet.skipped), 'file')}:", style="bold")
        for each in fleet.skipped[:_SKIPPED_ROWS]:
            console.print(f"  {words.printable(each.path)}: {words.printable(each.reason)}", soft_wrap=True)
        if len(fleet.skipped) > _SKIPPED_ROWS:
            console.print("  --json lists the rest.")
    if fleet.jobs:
        if output:
            console.print(f"\nWrote {output}.", soft_wrap=True)
        console.print("\nNext step", style="bold")
        for sentence, code in words.next_step(fleet):
            console.print(sentence)
            if code:
                console.print(f"\n{code}\n", style="cyan", soft_wrap=True)


def _table(jobs: list[JobReport], rows: int) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("JOB", overflow="fold", max_width=40)
    for name in ("RUNS", "TIME", "COST", "SAVING"):
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column("FINDINGS")
    for job in jobs[:rows]:
        figures = (count_text(job.runs), duration_text(job.seconds), words.figure(job.cost), words.saving(job))
        table.add_row(*map(Text, (words.title(job), *figures, words.kinds(job))))
    if len(jobs) > rows:
        table.add_row(f"and {count_text(len(jobs) - rows)} more")
    return table


def _job(console: Console, job: JobReport, question: Question) -> None:
    def indented(text: str, columns: int, style: str = "") -> None:
        for line in Text(text).wrap(console, max(20, console.width - columns)):
            console.print(" " * columns + line.plain.rstrip(), style=style, soft_wrap=True)

    console.print(Text.assemble("\n", (words.title(job), "bold"), (f"  {words.printable(job.application_id)}", "dim")))
    for assessed in job.findings:
        indented(assessed.finding.kind, 2, "yellow")
        indented(assessed.finding.message, 4)
        indented(words.outcome(assessed), 4, "cyan")
    if job.conf or question.is_asked:
        indented(words.prediction(job, question), 2)
    for note in job.notes:
        indented(note, 2, "dim")
