"""Reads the logs, groups their runs and analyses each job, all on every core."""

import itertools
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, NamedTuple

import msgspec
import zstandard

from sparktune.analysis.model.contention import ClusterEvidence
from sparktune.analysis.model.stage_model import StageModel
from sparktune.errors import UserError
from sparktune.fleet.jobs import JobReport, Question, modelled_runs, report_on
from sparktune.fleet.runs import RunSummary, jobs_among, representatives, summary_of
from sparktune.spark.profile import RunProfile
from sparktune.telemetry.scan import Skipped, find_logs, scan, worker_pool

_JOBS_A_TASK = 8
# Pickle is several times slower, as it calls Python for each named tuple.
_decode_profile = msgspec.json.Decoder(RunProfile).decode
_compress = zstandard.ZstdCompressor(level=1).compress

OnProgress = Callable[[str, int, int], None]
"""It is given the name of the present step, how much of it is done, and how much there is."""


@dataclass(frozen=True)
class Fleet:
    jobs: list[JobReport]
    """The one with the largest saving comes first."""
    skipped: list[Skipped]


class _StoredRun(NamedTuple):
    """Profiles wait in a temporary file, since those of ten thousand runs would not fit in memory."""

    path: str
    summary: RunSummary
    offset: int
    length: int


class _JobRuns(NamedTuple):
    path: str
    runs: list[RunSummary]
    packed: dict[int, bytes]

    def profiles(self) -> dict[int, RunProfile]:
        return {position: _decode_profile(zstandard.decompress(each)) for position, each in self.packed.items()}


def analyse(paths: Sequence[str], question: Question, on_progress: OnProgress) -> Fleet:
    logs, skipped = find_logs(paths)
    total, done, runs = sum(log.size for log in logs), 0, []

    def advance(size: int) -> None:
        nonlocal done
        on_progress("Reading", done := done + size, total)

    with worker_pool(may_fork=all(log.is_local for log in logs)) as pool, tempfile.TemporaryFile() as spool:
        for log, read in scan(logs, pool, _reduce, advance):
            if isinstance(read, Skipped):
                skipped.append(read)
            else:
                runs.append(_StoredRun(log.path, read[0], spool.tell(), spool.write(read[1])))
        jobs = [[runs[position] for position in job] for job in jobs_among(run.summary for run in runs)]
        clusters: dict[str, ClusterEvidence] = defaultdict(ClusterEvidence)
        resized = (_loaded(job, spool) for job in jobs if _was_resized([run.summary for run in job]))
        for job, evidence in pool.submit_ahead(_evidence, resized):
            clusters[job.runs[-1].cluster] += evidence.result()
        reports: list[JobReport] = []
        batches = _batches(((_loaded(job, spool), clusters[job[-1].summary.cluster]) for job in jobs), _JOBS_A_TASK)
        for _, results in pool.submit_ahead(partial(_reports, question), batches):
            reports += [each for each in results.result() if isinstance(each, JobReport)]
            skipped += [each for each in results.result() if isinstance(each, Skipped)]
            on_progress("Analysing", len(reports), len(jobs))
    return Fleet(
        sorted(reports, key=lambda job: (-job.saving, -job.saving_in_code, -job.cost, job.name)), sorted(skipped)
    )


def _reduce(profile: RunProfile) -> tuple[RunSummary, bytes]:
    return summary_of(profile), _compress(msgspec.json.encode(profile))


def _loaded(job: list[_StoredRun], spool: IO[bytes]) -> _JobRuns:
    summaries, packed = [run.summary for run in job], {}
    for position in representatives(summaries):
        spool.seek(job[position].offset)
        packed[position] = spool.read(job[position].length)
    return _JobRuns(job[-1].path, summaries, packed)


def _batches(
    items: Iterator[tuple[_JobRuns, ClusterEvidence]], size: int
) -> Iterator[list[tuple[_JobRuns, ClusterEvidence]]]:
    return iter(lambda: list(itertools.islice(items, size)), [])


def _was_resized(runs: list[RunSummary]) -> bool:
    """Only a job that has run at several sizes shows how its cluster scales."""
    return runs[-1].ending == "Succeeded" and len({run.slots for run in runs if run.ending == "Succeeded"}) > 1


def _evidence(job: _JobRuns) -> ClusterEvidence:
    try:
        return StageModel(modelled_runs(list(job.profiles().values()))).evidence()
    except Exception:  # The job's report fails too, and gives the reason.
        return ClusterEvidence()


def _reports(question: Question, jobs: list[tuple[_JobRuns, ClusterEvidence]]) -> list[JobReport | Skipped]:
    reports: list[JobReport | Skipped] = []
    for job, cluster in jobs:
        others = cluster - _evidence(job) if _was_resized(job.runs) else cluster
        try:
            reports.append(report_on(job.runs, job.profiles(), others, question))
        except UserError as error:
            reports.append(Skipped(job.path, error.message))
        # A log can hold any figures, and one job must not cost the user the rest of the scan.
        except Exception as error:
            reports.append(Skipped(job.path, f"its job could not be analysed ({type(error).__name__})"))
    return reports
