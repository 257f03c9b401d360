"""Writes small event logs, and frames them as Spark's codecs do."""

import gzip
import json
import struct

import cramjam
import lzf
import zstandard


def line(kind, fields):
    return json.dumps({"Event": f"SparkListener{kind}", **fields}, separators=(",", ":")).encode() + b"\n"


def head(identity="app"):
    start = line("ApplicationStart", {"App Name": "job", "App ID": identity, "Timestamp": 1000})
    return start + line("ExecutorAdded", {"Timestamp": 1000, "Executor ID": "1", "Executor Info": {"Total Cores": 1}})


def stage(number):
    """Runs one task of 10 s."""
    start, ids = 1000 + 10_000 * number, {"Stage ID": number, "Stage Attempt ID": 0}
    info = ids | {"Number of Tasks": 1, "RDD Info": [], "Parent IDs": [], "Submission Time": start}
    task = {
        "Task End Reason": {"Reason": "Success"},
        "Task Info": {"Index": 0, "Executor ID": "1", "Launch Time": start, "Finish Time": start + 10_000},
        "Task Metrics": {"Executor Run Time": 10_000},
    }
    done = line("StageCompleted", {"Stage Info": info | {"Completion Time": start + 10_000}})
    return line("StageSubmitted", {"Stage Info": info}) + line("TaskEnd", ids | task) + done


def end(stages):
    return line("ApplicationEnd", {"Timestamp": 1000 + 10_000 * stages})


def whole(stages=2, identity="app"):
    return head(identity) + b"".join(map(stage, range(stages))) + end(stages)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def lz4_block(data):
    packed = bytes(cramjam.lz4.compress_block(data, store_size=False))
    method, packed = (0x25, packed) if len(packed) < len(data) else (0x15, data)
    return b"LZ4Block" + struct.pack("<BIII", method, len(packed), len(data), 0) + packed


def snappy_block(data):
    packed = bytes(cramjam.snappy.compress_raw(data))
    return struct.pack(">I", len(packed)) + packed


def lzf_block(data):
    if packed := lzf.compress(data):
        return b"ZV" + struct.pack(">BHH", 1, len(packed), len(data)) + packed
    return b"ZV" + struct.pack(">BH", 0, len(data)) + data


SNAPPY_HEADER = b"\x82SNAPPY\0" + struct.pack(">II", 1, 1)
CODECS = {"zstd": zstandard.compress, "gz": gzip.compress, "lz4": lz4_block, "snappy": snappy_block, "lzf": lzf_block}


def compress(codec, data, block=1000):
    blocks = b"".join(CODECS[codec](data[start : start + block]) for start in range(0, len(data), block))
    return SNAPPY_HEADER + blocks if codec == "snappy" else blocks
