"""Reads a fleet of event logs on all cores, with a bounded amount of work in flight."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from sparktune.spark.profile import RunProfile
from sparktune.spark.units import MIB
from sparktune.telemetry.discovery import Skipped, find_logs
from sparktune.telemetry.errors import explain
from sparktune.telemetry.events import Batch, EventParser
from sparktune.telemetry.layouts import EventLog
from sparktune.telemetry.log_reader import LogReader, Span, extract_block
from sparktune.telemetry.workers import WorkerPool, worker_pool

__all__ = ["EventLog", "Skipped", "WorkerPool", "find_logs", "scan", "worker_pool"]

T = TypeVar("T")

_TYPICAL_RATIO = 20
_PARALLEL_BYTES = 64 * MIB
"""Less than this is read sooner than workers start."""
_CHUNK_BYTES, _CHUNK_LOGS = 16 * MIB, 32
_SPLIT_SHARE = 0.25
"""A log with this share of all the work is split among the workers. Others go whole, which costs less."""


class _Read(NamedTuple, Generic[T]):
    run: tuple[object, ...] | None
    """Copies of one log have the same value here."""
    result: T


def scan(
    logs: Sequence[EventLog], pool: WorkerPool, reduce: Callable[[RunProfile], T], on_progress: Callable[[int], None]
) -> Iterator[tuple[EventLog, T | Skipped]]:
    """Yields each log once, largest first, with what `reduce` made of its profile or the reason why it was not read.

    `reduce` runs in a worker. `on_progress` gets the stored bytes read since its last call, which add up to all sizes.
    """
    first_copies: dict[tuple[object, ...], EventLog] = {}
    for log, read in _read_all(sorted(logs, key=_work, reverse=True), pool, reduce, on_progress):
        if isinstance(read, Skipped):
            yield log, read
        elif read.run and (first := first_copies.setdefault(read.run, log)) is not log:
            yield log, Skipped(log.path, f"it is a copy of {first.path}")
        else:
            yield log, read.result


def _read_all(
    logs: list[EventLog], pool: WorkerPool, reduce: Callable[[RunProfile], T], on_progress: Callable[[int], None]
) -> Iterator[tuple[EventLog, _Read[T] | Skipped]]:
    total = sum(map(_work, logs))
    if total > _PARALLEL_BYTES:
        pool.start()
    huge = sum(_work(log) > max(_PARALLEL_BYTES, _SPLIT_SHARE * total) for log in logs) if pool.workers > 1 else 0
    for log in logs[:huge]:
        yield log, _read_split(log, pool, reduce, on_progress)
    read_chunk = partial(_read_chunk, reduce)
    for chunk, future in pool.submit_ahead(read_chunk, _chunks(logs[huge:])):
        try:
            reads = future.result()
        except Exception:
            # A worker that dies takes all the work in flight with it, so each log gets a try of its own.
            reads = [_read_alone(log, pool, reduce) for log in chunk]
        on_progress(sum(log.size for log in chunk))
        yield from zip(chunk, reads, strict=True)


def _read_chunk(reduce: Callable[[RunProfile], T], logs: list[EventLog]) -> list[_Read[T] | Skipped]:
    return [_read(log, partial(LogReader(log).profile, EventParser()), reduce) for log in logs]


def _read(log: EventLog, profile_of: Callable[[], RunProfile], reduce: Callable[[RunProfile], T]) -> _Read[T] | Skipped:
    try:
        profile = profile_of()
        run = profile.run
        return _Read((log.key.name, run.id, run.attempt, run.start) if run.id else None, reduce(profile))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a Rust library is no Exception.
        return Skipped(log.path, explain(error))


def _read_alone(
    log: EventLog, pool: WorkerPool, reduce: Callable[[RunProfile], T], tries: int = 2
) -> _Read[T] | Skipped:
    try:
        return pool.submit(_read_chunk, reduce, [log]).result()[0]
    except BrokenExecutor:
        # The first death may be the fault of another log that was in flight.
        return _read_alone(log, pool, reduce, tries - 1) if tries > 1 else Skipped(log.path, "its reader crashed")
    except Exception as error:
        return Skipped(log.path, explain(error))


def _read_split(
    log: EventLog, pool: WorkerPool, reduce: Callable[[RunProfile], T], on_progress: Callable[[int], None]
) -> _Read[T] | Skipped:
    """Cuts the log into blocks here, has the workers parse them, and applies their batches in order."""
    reader, reported = LogReader(log), 0

    def extract_all(blocks: Iterable[bytes | Span]) -> Iterator[Batch]:
        nonlocal reported
        for span, future in pool.submit_ahead(extract_block, map(spool, blocks)):
            yield future.result()
            if span.path in spooled:
                free.append(span.path)
            done = min(reader.stored_bytes, log.size)
            on_progress(done - reported)
            reported = done

    def spool(block: bytes | Span) -> Span:
        """A file in the page cache is handed over much faster than a pickle through a pipe, above all if reused."""
        if isinstance(block, Span):
            return block
        spooled.add(path := free.pop() if free else f"{folder}/{len(spooled)}")
        Path(path).touch()
        with Path(path).open("r+b") as file:
            return Span(path, 0, file.write(block))

    spooled: set[str] = set()
    free: list[str] = []
    with tempfile.TemporaryDirectory(prefix="sparktune-", ignore_cleanup_errors=True) as folder:
        read = _read(log, partial(reader.profile, EventParser(), extract_all), reduce)
    on_progress(log.size - reported)
    return read


def _chunks(logs: list[EventLog]) -> Iterator[list[EventLog]]:
    chunk, work = [], 0
    for log in logs:
        chunk.append(log)
        if (work := work + _work(log)) >= _CHUNK_BYTES or len(chunk) == _CHUNK_LOGS:
            yield chunk
            chunk, work = [], 0
    if chunk:
        yield chunk


def _work(log: EventLog) -> int:
    """Estimates the log's plain size."""
    return sum(part.size * (_TYPICAL_RATIO if part.is_compressed else 1) for part in log.parts)
