"""Reading a fleet, in the caller's process and in workers."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from sparktune.telemetry import log_reader
from sparktune.telemetry import scan as scanning
from sparktune.telemetry.event_log import read_path
from sparktune.telemetry.scan import Skipped, find_logs, scan, worker_pool
from tests.telemetry.log_files import compress, end, head, stage, whole, write


@pytest.fixture(scope="module")
def workers():
    with worker_pool(2) as pool:
        pool.start()
        yield pool


def scanned(folder, pool, reduce):
    logs, progress = find_logs([str(folder)])[0], []
    results = {log.key.path.removeprefix(f"{folder}/"): got for log, got in scan(logs, pool, reduce, progress.append)}
    assert sum(progress) == sum(log.size for log in logs) and min(progress) >= 0
    return results


def test_a_small_log_starts_no_process(tmp_path):
    write(tmp_path, {"app": whole()})
    with worker_pool() as pool:
        assert scanned(tmp_path, pool, lambda _: os.getpid()) == {"app": os.getpid()}
        assert list(pool.map(abs, [-1, -2])) == [1, 2]


def test_one_bad_log_never_stops_a_scan(tmp_path, workers):
    def reduce(profile):
        if profile.run.id == "raises":
            raise RuntimeError("hunter2")
        if profile.run.id == "dies":
            os._exit(1)
        return profile.total.stages

    good = {f"app-{number}": whole(2, f"app-{number}") for number in range(40)}
    write(tmp_path, good | {"raises": whole(2, "raises"), "dies": whole(2, "dies"), "notes.txt": b"hunter2"})
    results = scanned(tmp_path, workers, reduce)
    assert [results.pop(name) for name in good] == [2] * 40
    assert {name: skipped.reason for name, skipped in results.items()} == {
        "raises": "the event log cannot be read (RuntimeError)",
        "dies": "its reader crashed",
        "notes.txt": "it is not a Spark event log",
    }


def test_copies_of_a_log_count_once(tmp_path):
    write(tmp_path, {"app": whole(), "backup/app.inprogress": head() + stage(0), "other/app": whole(1, "other")})
    with worker_pool() as pool:
        results = scanned(tmp_path, pool, lambda profile: profile.total.stages)
    copy = Skipped(f"{tmp_path}/backup/app.inprogress", f"it is a copy of {tmp_path}/app")
    assert results == {"app": 2, "other/app": 1, "backup/app.inprogress": copy}


STAGES = [stage(number) for number in range(60)]
HUGE = {
    "plain": {"app": whole(60)},
    "compressed": {"app.lz4": compress("lz4", whole(60))},
    "cut short": {"app": whole(60)[:-300]},
    "rolling": {
        "eventlog_v2_app/events_1_app.zstd": compress("zstd", head() + b"".join(STAGES[:30])),
        "eventlog_v2_app/events_2_app": b"".join(STAGES[30:]) + end(60),
    },
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(scanning, "_PARALLEL_BYTES", 0)
    monkeypatch.setattr(log_reader, "_BLOCK_BYTES", 2000)
    monkeypatch.setattr("sparktune.telemetry.compression._CHUNK_BYTES", 1000)


@pytest.mark.parametrize("files", HUGE.values(), ids=HUGE)
def test_a_log_that_is_split_among_workers_reads_the_same(tmp_path, workers, small_blocks, monkeypatch, files):
    write(tmp_path, files)
    calls, submit = [], workers.submit
    monkeypatch.setattr(workers, "submit", lambda *call: calls.append(call) or submit(*call))
    assert list(scanned(tmp_path, workers, lambda profile: profile).values()) == [read_path(str(tmp_path))]
    assert len(calls) > 5


def test_a_split_log_that_turns_out_damaged_is_skipped(tmp_path, workers, small_blocks):
    write(tmp_path, {"app.lz4": compress("lz4", whole(60)) + b"x" * 100, "small": whole(1)})
    results = scanned(tmp_path, workers, lambda profile: profile.total.stages)
    assert results["small"] == 1 and "damaged" in results["app.lz4"].reason


def test_logs_are_read_no_faster_than_their_results_are_taken(tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "_CHUNK_LOGS", 1)
    write(tmp_path, {f"logs/app-{number}": whole(1, str(number)) for number in range(50)})
    calls = []
    with worker_pool(2) as pool:
        pool.start()
        submit = pool.submit
        monkeypatch.setattr(pool, "submit", lambda *call: calls.append(call) or submit(*call))
        next(scan(find_logs([str(tmp_path)])[0], pool, repr, lambda _: None))
    assert 1 <= len(calls) <= 8


WAITING = """
import sys, time
from sparktune.telemetry.workers import worker_pool

def work(_):
    print(flush=True)
    time.sleep(600)

try:
    with worker_pool(2, may_fork=sys.argv[1] == "forked") as pool:
        pool.start()
        list(pool.map(work, range(9)))
except KeyboardInterrupt:
    sys.exit(130)
"""
only_linux_forks = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")


@contextmanager
def with_busy_workers(kind):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WAITING, kind], process_group=0, **pipes) as process:
        try:
            assert process.stdout.read(2) == b"\n\n"
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("kind", ["spawned", "forked"])
def test_ctrl_c_ends_the_workers_quietly(kind):
    with with_busy_workers(kind) as process:
        os.killpg(process.pid, signal.SIGINT)
        # The pipes close only when every worker has ended.
        assert process.communicate(timeout=60) == (b"", b"") and process.returncode == 130


@only_linux_forks
def test_forked_workers_end_with_a_parent_that_is_killed():
    with with_busy_workers("forked") as process:
        process.kill()
        assert process.communicate(timeout=60) == (b"", b"")


FORKING = """
import os, sys, threading
from sparktune.telemetry.workers import worker_pool

def is_forked():
    return hasattr(sys, "mark")

sys.mark = True
if sys.argv[1] == "with a thread":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
with worker_pool(2, may_fork=sys.argv[1] != "with a remote store") as pool:
    pool.start()
    if sys.argv[1] == "after a death":
        assert pool.submit(os._exit, 1).exception()
    print(pool.submit(is_forked).result())
"""


@only_linux_forks
@pytest.mark.parametrize("when", ["alone", "with a thread", "with a remote store", "after a death"])
def test_workers_are_forked_only_when_that_is_safe(when):
    done = subprocess.run([sys.executable, "-c", FORKING, when], capture_output=True, text=True, timeout=60, check=True)
    assert done.stdout.strip() == str(when == "alone")
