"""The layouts in which logs are stored, and the paths that name them."""

import gzip
import os
import shutil
import zipfile

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.registry import known_implementations

from sparktune.errors import UserError
from sparktune.telemetry import event_log
from sparktune.telemetry.discovery import find_logs
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.telemetry.event_log import read_path
from sparktune.telemetry.layouts import without_credentials
from tests.telemetry.log_files import compress, end, head, stage, whole, write

FIRST, SECOND = head() + stage(0), stage(1) + end(2)


def rolling(name, *parts):
    files = {f"events_{number}_{name}": part for number, part in enumerate(parts, 1)} | {f"appstatus_{name}": b""}
    return {f"eventlog_v2_{name}/{file}": content for file, content in files.items()}


LAYOUTS = {
    "single": {"app": whole()},
    "in progress": {"app.lz4.inprogress": compress("lz4", whole())},
    "attempt": {"app_1": whole()},
    "rolling": rolling("app", FIRST, SECOND),
    "rolling attempt": rolling("app_1", FIRST, SECOND),
    "eleven parts": rolling("app", *whole().splitlines(keepends=True), b"\n", b"\n"),
    "unpacked part": rolling("app", FIRST, SECOND) | {"eventlog_v2_app/events_1_app.zstd": compress("zstd", FIRST)},
    "databricks": {
        "app/eventlog-2024-01-01--09-45.gz": gzip.compress(head()),
        "app/eventlog-2024-01-01--10-00.gz": gzip.compress(stage(0)),
        "app/eventlog": SECOND,
    },
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_a_log_is_read_whole_by_its_id_its_folder_any_of_its_files_or_its_zip(tmp_path, files):
    write(folder := tmp_path / "logs", files)
    profile = event_log.read(str(folder), "app")
    assert (profile.total.stages, profile.total.metrics.task_time, profile.notes) == (2, 20_000, ())
    download = shutil.make_archive(tmp_path / "download", "zip", folder)
    for path in (folder, download, *folder.rglob("*")):
        assert read_path(str(path)) == profile


def test_the_operator_reads_the_latest_attempt_and_no_other_application(tmp_path):
    write(tmp_path, {"app_2": whole(1), "app_0011": whole(1), "app-12": whole(1)} | rolling("app_10", whole(3)))
    assert event_log.read(str(tmp_path), "app").total.stages == 3
    assert len(find_logs([str(tmp_path)])[0]) == 4


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"eventlog_v2_app/events_4_app.compact": head(), "eventlog_v2_app/events_5_app": SECOND}, "compacted"),
        ({"eventlog_v2_app/events_1_app": FIRST, "eventlog_v2_app/events_3_app": SECOND}, "lacks"),
        (rolling("app", FIRST, b"", SECOND), "lacks"),
        (rolling("app"), "lacks"),
        ({"app": b""}, "empty"),
        ({"a": whole(), "b": whole()}, "2 event logs"),
        ({"app.zip": b"not a zip"}, "BadZipFile"),
    ],
)
def test_what_is_not_one_whole_log_is_refused_with_the_reason(tmp_path, files, why):
    write(tmp_path, files)
    with pytest.raises(MetricsUnknown, match=why):
        read_path(str(tmp_path))


def test_a_part_that_is_cut_short_does_not_spoil_the_next(tmp_path):
    write(tmp_path, rolling("app", FIRST[:-20], SECOND))
    profile = read_path(str(tmp_path))
    assert profile.total.metrics.tasks == 2 and any("A part of the event log is cut" in note for note in profile.notes)


def found(folder, *paths):
    logs, skipped = find_logs([str(folder / path) for path in paths or [""]])
    relative = len(str(folder)) + 1
    return sorted(log.path[relative:] for log in logs), {path[relative:]: reason for path, reason in skipped}


def test_trees_and_globs_are_walked_and_hadoops_own_files_ignored(tmp_path):
    logs = ["a/spark-job-history/application_1_0001", "b/spark-job-history/application_2_0001", "j-1/[x]/app"]
    ignored = ["a/spark-job-history/.app.crc", "a/_SUCCESS", "a/app.crc", ".trash/app", "b_$folder$"]
    write(tmp_path, dict.fromkeys(logs + ignored, whole()))
    assert found(tmp_path) == found(tmp_path, "*/*") == (logs, {})
    assert found(tmp_path, "*/spark-job-history") == found(tmp_path, "**/application_*") == (logs[:2], {})
    assert found(tmp_path, "j-1/[x]") == (logs[2:], {})
    assert found(tmp_path, ".trash") == ([".trash/app"], {})


def test_links_are_followed_and_a_log_reached_twice_counts_once(tmp_path):
    write(tmp_path, {"logs/one": whole(), "away/two": whole()} | rolling("app", FIRST, SECOND))
    for link, target in {"same": "one", "far": "../away", "far2": "../away", "rolled": "../eventlog_v2_app"}.items():
        (tmp_path / "logs" / link).symlink_to(target)
    logs, skipped = found(tmp_path, "logs", "logs/one", "logs/../logs", "eventlog_v2_app/events_2_app", "away")
    assert (len(logs), skipped) == (3, {})


def test_pipes_and_loops_are_named_and_never_opened(tmp_path):
    write(tmp_path, {"logs/app": whole(), "outside": whole()})
    os.mkfifo(tmp_path / "logs/pipe")
    for link, target in {"self": "self", "up": "..", "dangling": "nowhere", "to-pipe": "pipe"}.items():
        (tmp_path / "logs" / link).symlink_to(target)
    logs, skipped = found(tmp_path, "logs")
    assert logs == ["logs/app"] and len(skipped) == 5
    assert "regular file" in skipped["logs/to-pipe"] and "contains it" in skipped["logs/up"]
    assert found(tmp_path, "logs/pipe") == ([], {"logs/pipe": "it is not a regular file"})
    for name in ("pipe", "to-pipe", "self"):
        with pytest.raises(MetricsUnknown, match="was found"):
            event_log.read(str(tmp_path / "logs"), name)


def test_a_zip_whose_memory_cannot_be_bounded_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("app", whole())
    assert "unpack it" in found(tmp_path)[1]["app.zip"]


def test_a_store_gets_no_request_for_each_file(monkeypatch):
    store, asked = fsspec.filesystem("memory"), []
    store.pipe({f"/fleet/app-{number}": whole() for number in range(20)})
    for method in ("ls", "info", "_open"):
        original = getattr(MemoryFileSystem, method)
        monkeypatch.setattr(MemoryFileSystem, method, lambda *a, call=original, **k: asked.append(a) or call(*a, **k))
    logs, _ = find_logs(["memory://fleet"])
    assert len(logs) == 20 and len(asked) < 5
    assert logs[0].path.startswith("memory://") and logs[0].size == len(whole())
    store.rm("/fleet", recursive=True)


class Refusing(fsspec.AbstractFileSystem):
    def ls(self, path, **_):
        raise PermissionError(f"no access to {path}")


@pytest.mark.parametrize(
    ("path", "says"),
    [
        ("/no/such/folder", "does not exist"),
        ("/no/such/*", "does not exist"),
        ("nothing://me:hunter2@logs/a", "no such store"),
        ("absent://me:hunter2@logs/a", "pip install absentfs"),
        ("refusing://me:hunter2@logs/a?token=hunter2", r"refusing://logs/a \(PermissionError\).*credentials"),
    ],
)
def test_a_path_that_cannot_be_listed_is_the_users_to_put_right(monkeypatch, path, says):
    monkeypatch.setitem(known_implementations, "absent", {"class": "absentfs.Store", "err": "Install it"})
    monkeypatch.setitem(known_implementations, "refusing", {"class": f"{__name__}.Refusing"})
    with pytest.raises(UserError, match=says) as error:
        find_logs([path])
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://KEY:se/cr@et@logs/a", "s3://logs/a"),
        ("https://token@logs/a?sig=x/y&b=1", "https://logs/a"),
        ("abfss://logs@account/a", "abfss://logs@account/a"),
        ("s3://logs/app-?/a", "s3://logs/app-?/a"),
    ],
)
def test_a_url_is_shown_without_credentials(url, shown):
    assert without_credentials(url) == shown
