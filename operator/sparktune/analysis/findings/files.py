"""Finds input and output that is spread over very many small files."""

from collections.abc import Iterator

from sparktune.analysis.findings.base import Finding, Job, StageView
from sparktune.analysis.metrics import files_written
from sparktune.spark.query import Files
from sparktune.spark.units import MIB, count_text, milliseconds_text, size_text

_MANY_FILES = 100
_SMALL_BYTES = 2 * MIB
_SCANNED_BYTES_A_MS = 10_000  # Even a slow scan of large files reads this fast.
_MOST_MS_A_FILE = 100  # to open one on an object store


def _small(files: Files) -> bool:
    return files.files >= _MANY_FILES and files.size / files.files < _SMALL_BYTES


def _described(files: Files) -> str:
    return f"{count_text(files.files)} files of {size_text(files.size / files.files)} on average"


def _read_by(view: StageView) -> list[Files]:
    stage = view.stage
    if view.conf.query:
        return [scan for scan in view.conf.query.scans if scan.stage == stage.id]
    hadoop = any("Hadoop" in operator for operator in stage.operators)
    return [Files(stage.metrics.tasks, stage.metrics.input_bytes, stage.id)] if hadoop else []


def small_input_files(job: Job) -> Iterator[Finding]:
    losses = []
    for view in job.stages:
        for files in filter(_small, _read_by(view)):
            time = view.work.mean * view.work.tasks
            opening = min(time - view.read_bytes / _SCANNED_BYTES_A_MS, files.files * _MOST_MS_A_FILE)
            losses.append((view.seconds * max(0, opening) / view.work.slot_time(view.slots), view, files))
    if losses:
        _, view, files = max(losses, key=lambda each: each[0])
        message = (
            f"Stage {view.stage.id} took {milliseconds_text(1000 * view.seconds)} to read {_described(files)}. "
            "Each file has to be listed and opened, so compact them, or have the job that writes them write fewer."
        )
        yield Finding("small-input-files", message, view.stage.id, lost_seconds=sum(each[0] for each in losses))


def small_output_files(job: Job) -> Iterator[Finding]:
    written = files_written(job.profile)
    # A table's partition needs one file at least.
    excessive = [files for files in written if _small(files) and files.files > 2 * files.partitions]
    if files := max(excessive, key=lambda each: each.files, default=None):
        writer = "The job" if files.stage is None else f"Stage {files.stage}"
        remedy = "Coalesce the data before it is written."
        if files.partitions:
            remedy = f"Repartition by the table's partition columns first: it has {count_text(files.partitions)}."
        message = f"{writer} wrote {_described(files)}, which slows every job that reads them. {remedy}"
        yield Finding("small-output-files", message, files.stage)


RULES = (small_input_files, small_output_files)
