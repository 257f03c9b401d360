"""Reads the files of one event log as blocks of whole lines, within the limits, and builds its profile."""

import io
import time
import zipfile
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from sparktune.spark.profile import RunProfile
from sparktune.spark.units import MIB
from sparktune.telemetry.compression import decompress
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


def _extract_here(blocks: Iterable[bytes]) -> Iterator[Batch]:
    return map(extract, blocks)


class LogReader:
    def __init__(self, log: EventLog, deadline: float = float("inf")) -> None:
        self._log, self._deadline = log, deadline
        self._notes: set[str] = set()
        self.stored_bytes = self.plain_bytes = 0
        """This much has been read so far, before and after decompression."""

    def profile(
        self, parser: EventParser, extract_all: Callable[[Iterable[bytes]], Iterator[Batch]] = _extract_here
    ) -> RunProfile:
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
        if not parser.application_ended:
            why = "is still running, or its driver was killed" if self._log.in_progress else "has no end in its log"
            self._notes.add(f"The run {why}. The figures cover it up to the point where the log is cut short.")
        profile = parser.finish()
        return replace(profile, notes=(*profile.notes, *sorted(self._notes)))

    def blocks(self, part: File) -> Iterator[bytes]:
        """Yields whole lines, a few MiB at a time. Only the last line of the last block can be incomplete."""
        pieces: list[bytes | memoryview] = []
        size = 0
        for piece in self._whole_lines(self._chunks(part)):
            pieces.append(piece)
            if (size := size + len(piece)) >= _BLOCK_BYTES and piece[-1:] == b"\n":
                block, size = b"".join(pieces), 0
                pieces.clear()
                yield block
        if size:
            yield b"".join(pieces)

    def _all_blocks(self) -> Iterator[bytes]:
        last_byte = b"\n"
        for part in self._log.parts:
            before, last_byte = last_byte, b""
            for block in self.blocks(part):
                if not before:
                    raise MetricsUnknown(LACKS_PARTS)
                if before not in b"\n}":
                    self._notes.add("A part of the event log is cut short, so some events are missing.")
                last_byte = block[-1:]
                yield block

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
                yield view[first_end if too_long else 0 : end]
                held, length = [view[end:]], len(chunk) - end
            elif not too_long:
                held.append(view)
        yield from held

    def _chunks(self, part: File) -> Iterator[bytes]:
        with ExitStack() as stack:
            file = stored = stack.enter_context(
                self._log.store.open(part.archive or part.path, block_size=_REQUEST_BYTES)
            )
            if part.archive:
                archive = stack.enter_context(zipfile.ZipFile(stored))
                file = stack.enter_context(archive.open(part.path.removeprefix(f"{part.archive}/")))
            offset = self.stored_bytes - stored.tell()
            for chunk in decompress(io.BufferedReader(file)):
                self.stored_bytes = offset + stored.tell()
                self._check(chunk)
                yield chunk

    def _check(self, chunk: bytes) -> None:
        sample = chunk[:_SAMPLE_BYTES]
        if not self.plain_bytes and not (
            sample.removeprefix(BOM_UTF8).lstrip().startswith(b"{") and b'"Event"' in chunk
        ):
            raise MetricsUnknown(_NO_EVENT_LOG)
        if sample.count(b"\n") > _SAMPLE_BYTES // LIMITS.log_mean_line_bytes:
            raise MetricsUnknown(f"{_NO_EVENT_LOG}: its lines are too short to be events")
        self.plain_bytes += len(chunk)
        if self.plain_bytes > max(LIMITS.log_ratio_free_bytes, LIMITS.log_compression_ratio * self.stored_bytes):
            raise MetricsUnknown(f"it expands over {LIMITS.log_compression_ratio} times, as a compression bomb does")
        if time.monotonic() > self._deadline:
            raise MetricsUnknown(f"the event log takes over {LIMITS.log_seconds} s to read")
