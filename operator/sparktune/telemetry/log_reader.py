"""Reads the files of one event log as blocks of whole lines, within the limits, and builds its profile."""

import io
import time
import zipfile
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sparktune.spark.profile import RunProfile
from sparktune.spark.units import MIB
from sparktune.telemetry.compression import decompress, is_compressed
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.telemetry.events import Batch, EventParser, extract
from sparktune.telemetry.layouts import EventLog, File
from sparktune.telemetry.limits import LIMITS

LACKS_PARTS = "the rolling event log lacks some of its parts, so the run's totals are not known"
_COMPACTED = (
    "the event log was compacted, so the run's totals are not known: "
    "unset the history server's spark.history.fs.eventLog.rolling.maxFilesToRetain"
)
_NO_EVENT_LOG = "it is not a Spark event log"

_BLOCK_BYTES = 4 * MIB
_SAMPLE_BYTES = 4096
_REQUEST_BYTES = 8 * MIB


class Span(NamedTuple):
    """Names a block in a plain local file, so that another process can read it without its being handed over."""

    path: str
    start: int
    size: int

    def read(self) -> bytes:
        with Path(self.path).open("rb") as file:
            file.seek(self.start)
            return file.read(self.size)


def extract_block(block: bytes | Span) -> Batch:
    return extract(block.read() if isinstance(block, Span) else block)


ExtractAll = Callable[[Iterable[bytes | Span]], Iterator[Batch]]
_extract_here: ExtractAll = partial(map, extract_block)


class LogReader:
    def __init__(self, log: EventLog, deadline: float = float("inf")) -> None:
        self._log, self._deadline = log, deadline
        self._notes: set[str] = set()
        self.stored_bytes = self.plain_bytes = 0
        """This much has been read so far, before and after decompression."""

    def profile(self, parser: EventParser, extract_all: ExtractAll = _extract_here) -> RunProfile:
        """`extract_all` must keep the order of the blocks."""
        if self._log.compacted:
            raise MetricsUnknown(_COMPACTED)
        if self._log.lacks_parts:
            raise MetricsUnknown(LACKS_PARTS)
        for batch in extract_all(self._all_blocks()):
            parser.apply(batch)
            if not parser.events:
                raise MetricsUnknown(_NO_EVENT_LOG)
        if not self.plain_bytes:
            raise MetricsUnknown("the event log is empty, so no task has finished")
        profile = parser.finish()
        if not parser.application_ended:
            why = "is still running, or its driver was killed" if self._log.in_progress else "has no end in its log"
            self._notes.add(f"The run {why}. The figures cover it up to the point where the log is cut short.")
        return replace(profile, notes=(*profile.notes, *sorted(self._notes)))

    def blocks(self, part: File, start: int = 0) -> Iterator[bytes]:
        """Yields whole lines, a few MiB at a time. Only the last line of the last block can be incomplete."""
        pieces: list[bytes | memoryview] = []
        size = 0
        for piece in filter(None, self._whole_lines(self._chunks(part, start))):
            pieces.append(piece)
            if (size := size + len(piece)) >= _BLOCK_BYTES and piece[-1:] == b"\n":
                block, size = b"".join(pieces), 0
                pieces.clear()
                yield block
        if size:
            yield b"".join(pieces)

    def _all_blocks(self) -> Iterator[bytes | Span]:
        last_byte = b"\n"
        for part in self._log.parts:
            before, last_byte = last_byte, b""
            for block in self._spans_and_blocks(part):
                if not before:
                    raise MetricsUnknown(LACKS_PARTS)
                if before not in b"\n}":
                    self._notes.add("A part of the event log is cut short, so some events are missing.")
                last_byte = b"\n" if isinstance(block, Span) else block[-1:]
                yield block

    def _spans_and_blocks(self, part: File) -> Iterator[bytes | Span]:
        """Yields spans until the file's end or a very long line comes near, and leaves the rest to `blocks`."""
        start = 0
        if self._log.is_local and not part.archive and part.size > _BLOCK_BYTES:
            with Path(part.path).open("rb") as file:
                while not is_compressed(sample := file.read(_SAMPLE_BYTES)):
                    file.seek(start + _BLOCK_BYTES)
                    if not file.readline(max(0, LIMITS.log_line_bytes - _BLOCK_BYTES)).endswith(b"\n"):
                        break
                    span = Span(part.path, start, file.tell() - start)
                    self.stored_bytes += span.size
                    self._check(sample, span.size)
                    yield span
                    start += span.size
        yield from self.blocks(part, start)

    def _whole_lines(self, chunks: Iterator[bytes]) -> Iterator[bytes | memoryview]:
        """Passes the chunks on without copying, but holds each line back until it is known not to be too long."""
        held: list[memoryview] = []
        length = 0
        for chunk in chunks:
            view, end = memoryview(chunk), chunk.rfind(b"\n") + 1
            first_end = chunk.find(b"\n") + 1 if end else len(chunk)
            length += first_end
            if length > LIMITS.log_endless_line_bytes:
                raise MetricsUnknown(f"the event log has a line of over {LIMITS.log_endless_line_bytes // MIB} MiB")
            if too_long := length > LIMITS.log_line_bytes:
                self._notes.add(f"An event of over {LIMITS.log_line_bytes // MIB} MiB was left out.")
                held.clear()
            if end:
                yield from held
                # Most logs are one chunk, which `join` does not copy unless it gets a view.
                yield view[first_end:end] if too_long else chunk if end == len(chunk) else view[:end]
                held, length = [view[end:]], len(chunk) - end
            elif not too_long:
                held.append(view)
        yield from held

    def _chunks(self, part: File, start: int) -> Iterator[bytes]:
        with ExitStack() as stack:
            file = stored = stack.enter_context(self._open(part.archive or part.path))
            if part.archive:
                archive = stack.enter_context(zipfile.ZipFile(stored))
                file = stack.enter_context(archive.open(part.path.removeprefix(f"{part.archive}/")))
            if start:
                file.seek(start)
            offset = self.stored_bytes - stored.tell()
            for chunk in decompress(io.BufferedReader(file)):
                self.stored_bytes = offset + stored.tell()
                self._check(chunk[:_SAMPLE_BYTES], len(chunk))
                yield chunk

    def _open(self, path: str) -> Any:
        # fsspec's wrapper of a local file costs as much as reading a small log does.
        return io.FileIO(path) if self._log.is_local else self._log.store.open(path, block_size=_REQUEST_BYTES)

    def _check(self, sample: bytes, size: int) -> None:
        """Counts `size` more plain bytes, which begin with `sample`."""
        if not self.plain_bytes and not (
            sample.removeprefix(BOM_UTF8).lstrip().startswith(b"{") and b'"Event"' in sample
        ):
            raise MetricsUnknown(_NO_EVENT_LOG)
        if sample.count(b"\n") > _SAMPLE_BYTES // LIMITS.log_mean_line_bytes:
            raise MetricsUnknown(f"{_NO_EVENT_LOG}: its lines are too short to be events")
        self.plain_bytes += size
        if self.plain_bytes > max(LIMITS.log_ratio_free_bytes, LIMITS.log_compression_ratio * self.stored_bytes):
            raise MetricsUnknown(f"it expands over {LIMITS.log_compression_ratio} times, as a compression bomb does")
        if time.monotonic() > self._deadline:
            raise MetricsUnknown(f"the event log takes over {LIMITS.log_seconds} s to read")
