"""Codecs, logs that are cut short, and the limits."""

import io
import random
import struct
import subprocess
import sys
import tracemalloc
import zipfile
from dataclasses import replace

import pytest
import zstandard

from sparktune.spark.units import MIB
from sparktune.telemetry import event_log, log_reader
from sparktune.telemetry.compression import decompress
from sparktune.telemetry.discovery import find_logs
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.telemetry.event_log import read_path
from sparktune.telemetry.events import EventParser
from sparktune.telemetry.limits import LIMITS
from tests.telemetry.log_files import CODECS, SNAPPY_HEADER, compress, end, head, line, stage, whole, write

SPARK_CODECS = ("zstd", "lz4", "snappy", "lzf")
IN_EACH_CODEC = f"""
import pathlib, sys
from pyspark.sql import SparkSession

for codec in {SPARK_CODECS}:
    (folder := pathlib.Path(sys.argv[1], codec)).mkdir()
    conf = {{"enabled": True, "dir": str(folder), "compress": True, "compression.codec": codec}}
    conf["rolling.enabled"] = codec in ("zstd", "lzf")
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", False)
    builder.config("spark.driver.host", "127.0.0.1")
    with builder.config(map={{"spark.eventLog." + key: value for key, value in conf.items()}}).getOrCreate() as spark:
        spark.range(0, 1000, 1, 20).write.format("noop").mode("overwrite").save()
"""


def test_real_spark_is_read_in_each_codec(tmp_path):
    subprocess.run([sys.executable, "-c", IN_EACH_CODEC, tmp_path], check=True, capture_output=True, cwd=tmp_path)
    for codec in SPARK_CODECS:
        profile = read_path(str(tmp_path / codec))
        assert (profile.total.metrics.tasks, profile.total.metrics.input_records, profile.notes) == (20, 1000, ())
        assert event_log.read(str(tmp_path / codec), profile.run.id) == profile
        [file] = (tmp_path / codec).rglob(f"[el]*.{codec}")
        stored = file.read_bytes()
        part, full = plain(stored[: len(stored) * 9 // 10]), plain(stored)
        assert part and full.startswith(part) and part != full


def plain(stored):
    return b"".join(decompress(io.BufferedReader(io.BytesIO(stored))))


@pytest.fixture
def read(tmp_path):
    def read(content, name="app"):
        write(tmp_path, {name: content})
        return read_path(str(tmp_path / name))

    return read


@pytest.fixture
def limits(monkeypatch):
    return lambda **changed: monkeypatch.setattr(log_reader, "LIMITS", replace(LIMITS, **changed))


@pytest.mark.parametrize("codec", CODECS)
def test_a_compressed_log_reads_as_the_plain_one_whatever_its_name(read, tmp_path, codec):
    write(tmp_path, {f"logs/app.{codec}": compress(codec, whole())})
    profile = event_log.read(str(tmp_path / "logs"), "app")
    assert (profile.total.stages, profile.total.metrics.task_time) == (2, 20_000)
    assert profile == read(whole()) == read(compress(codec, whole()), "renamed.json")


@pytest.mark.parametrize("codec", CODECS)
def test_stored_blocks_and_concatenated_streams_are_read(codec):
    noise = random.Random(0).randbytes(3000)
    assert plain(compress(codec, noise) + compress(codec, whole())) == noise + whole()


@pytest.mark.parametrize("codec", CODECS)
def test_a_stream_cut_anywhere_gives_the_blocks_before_the_cut(codec):
    text = whole(5)
    first, stored = compress(codec, text[:1000]), compress(codec, text)
    for cut in range(len(first), len(stored)):
        got = plain(stored[:cut])
        assert len(got) >= 1000 and text.startswith(got)


@pytest.mark.parametrize("codec", CODECS)
def test_a_damaged_stream_is_refused_without_quoting_it(read, codec):
    with pytest.raises(MetricsUnknown, match=r"damaged|declares") as refusal:
        read(compress(codec, head() + stage(0)) + b"hunter2!" * 10)
    assert "hunter2" not in str(refusal.value) and "b'" not in str(refusal.value)


@pytest.mark.parametrize(("name", "note"), [("app", "has no end"), ("app.inprogress", "still running")])
def test_a_log_that_is_cut_short_gives_what_it_has_and_says_so(read, name, note):
    profile = read(head() + stage(0) + stage(1)[:250], name)
    assert profile.total.metrics.tasks == 1 and any(note in each for each in profile.notes)


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(read):
    assert read(b"\xef\xbb\xbf" + whole().replace(b"\n", b"\r\n")) == read(whole())


@pytest.mark.parametrize("block", [7, 100, 1000])
def test_blocks_hold_whole_lines_and_leave_out_only_those_that_are_too_long(tmp_path, limits, monkeypatch, block):
    limits(log_line_bytes=1500)
    monkeypatch.setattr(log_reader, "_BLOCK_BYTES", 500)
    first = compress("lz4", head())
    long = line("Plan", {"text": "x" * 3000})
    write(tmp_path, {"app": first + compress("lz4", stage(0) + long + long + stage(1) + end(2), block)})
    [log], _ = find_logs([str(tmp_path)])
    blocks = list(log_reader.LogReader(log).blocks(log.parts[0]))
    assert b"".join(blocks) == whole() and len(blocks) > 1 and all(each.endswith(b"\n") for each in blocks)
    assert any("was left out" in note for note in read_path(str(tmp_path)).notes)


def test_a_plain_file_has_the_same_limit_on_lines_when_it_is_read_in_spans(read, limits, monkeypatch):
    limits(log_line_bytes=1500)
    monkeypatch.setattr(log_reader, "_BLOCK_BYTES", 200)
    monkeypatch.setattr("sparktune.telemetry.compression._CHUNK_BYTES", 1000)
    profile = read(head() + stage(0) + line("Plan", {"text": "x" * 3000}) + stage(1) + end(2))
    assert replace(profile, notes=()) == read(whole()) and "was left out" in profile.notes[0]


def test_a_line_that_is_too_long_is_not_held_in_memory(tmp_path, limits):
    limits(log_line_bytes=2 * MIB)
    frames = [head() + b'{"Event":"', *[b"x" * MIB] * 50, b'"}\n' + stage(0)]
    write(tmp_path, {"app": b"".join(map(zstandard.compress, frames))})
    tracemalloc.start()
    tasks = read_path(str(tmp_path)).total.metrics.tasks
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tasks == 1 and peak < 16 * MIB


def bomb(filling, start=None):
    """Expands to 10 GiB."""
    return (
        zstandard.compress(head() if start is None else start)
        + zstandard.compress(filling * (8 * MIB // len(filling))) * 1280
    )


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("app", content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "why"),
    [
        ("app", lambda: bomb(line("Other", {"text": "x" * 1000})), "compression bomb"),
        ("app.zip", lambda: zipped(bomb(line("Other", {"text": "x" * 1000}))), "compression bomb"),
        ("app", lambda: bomb(b"\n"), "too short"),
        ("app", lambda: bomb(b"x"), "a line of over"),
        ("app", lambda: bomb(b"2024-01-01 INFO started\n", b""), "not a Spark event log"),
        ("app", lambda: bomb(b'{"Event":"login","user":"someone"}\n', b""), "not a Spark event log"),
    ],
    ids=["bomb", "bomb in a zip", "newlines", "endless line", "text", "other events"],
)
def test_past_a_limit_the_rest_of_a_log_is_not_read(tmp_path, limits, name, make, why):
    limits(log_ratio_free_bytes=8 * MIB, log_line_bytes=2 * MIB, log_endless_line_bytes=4 * MIB)
    write(tmp_path, {name: make()})
    [log], _ = find_logs([str(tmp_path)])
    reader = log_reader.LogReader(log)
    with pytest.raises(MetricsUnknown, match=why):
        reader.profile(EventParser())
    assert reader.plain_bytes < 200 * MIB


@pytest.mark.parametrize(
    "stored",
    [
        b"LZ4Block" + struct.pack("<BIII", 0x25, 4, 2**31, 0) + b"data",
        b"LZ4Block" + struct.pack("<BIII", 0x25, 2**31, 4, 0) + b"data",
        SNAPPY_HEADER + struct.pack(">I", 2**30),
        SNAPPY_HEADER + struct.pack(">I", 5) + b"\xff\xff\xff\xff\x07",
    ],
)
def test_a_huge_declared_block_is_refused_before_memory_is_taken_for_it(read, stored):
    with pytest.raises(MetricsUnknown, match="declares a compressed block"):
        read(stored)


def test_only_the_operator_has_a_time_limit(read, tmp_path, monkeypatch):
    monkeypatch.setattr(event_log, "LIMITS", replace(LIMITS, log_seconds=-1))
    assert read(whole()).total.stages == 2
    with pytest.raises(MetricsUnknown, match="s to read"):
        event_log.read(str(tmp_path), "app")
