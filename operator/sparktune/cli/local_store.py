"""Stores a local tuning's progress, logs and model in files."""

import errno
import json
import os
import shutil
import uuid
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal

from pydantic import Field

from sparktune import files
from sparktune.api.base import FORMAT_VERSION, Model
from sparktune.api.model import ModelSpec, Run, Weights
from sparktune.api.status import JobStatus
from sparktune.api.trial import Trial
from sparktune.errors import UserError
from sparktune.search.experience import ExperienceStore


class Summary(Model):
    name: str
    objective: Literal["duration", "cost"]
    message: str
    status: JobStatus


class State(Model):
    format_version: int = FORMAT_VERSION
    uid: str = Field(default_factory=lambda: str(uuid.uuid4()))
    fingerprint: str
    """It is a digest of everything whose change would invalidate the trials. The job itself is not stored."""
    elapsed_seconds: float = 0
    trials: list[Trial] = Field(default_factory=list)
    summary: Summary | None = None
    """It is set only while the tuning is finished."""


def locked(folder: Path, wait: bool) -> AbstractContextManager[None]:
    return files.locked(folder / ".lock", wait, f"another tuning is using {folder}")


def stored_state(path: Path) -> State:
    return files.read_stored(path, State, FORMAT_VERSION, "restore it, or choose another --output")


def read_state(folder: Path, fingerprint: str) -> State:
    if (path := folder / "state.json").exists():
        if (state := stored_state(path)).fingerprint == fingerprint:
            return state
        # If the job never worked, the edit is the fix, and starting again loses nothing.
        if any(trial.spec.settings or not trial.status.cause for trial in state.trials):
            problem = f"the job has changed since the trials in {folder} ran"
            remedy = "undo the change, or choose another --output"
            raise UserError("JobChanged", f"{problem}, and only its budget, limits and training may: {remedy}")
    elif any((folder / name).exists() for name in ("spark-defaults.conf", "conf.json", "patch.yaml", "flags.txt")):
        raise UserError("OutputTaken", f"{folder} holds files that a result would overwrite: choose another --output")
    return State(fingerprint=fingerprint)


def write_state(folder: Path, state: State) -> None:
    files.write_atomically(folder / "state.json", json.dumps(state.document(), indent=1))


def check_room(log: Path) -> None:
    """Call this while Spark runs, since deleting its scratch files afterwards hides that the disk was full."""
    if (usage := shutil.disk_usage(log.parent)).total and not usage.free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(log))


def close_log(log: Path) -> None:
    """Spark ignores a failure to write its log, so this last write is what shows one."""
    with files.naming(log), log.open("ab") as file:
        file.write(b"\n")


def read_model(path: Path) -> ExperienceStore:
    try:
        return ExperienceStore.parse(path.read_bytes()) if path.exists() else ExperienceStore()
    except UserError as user_error:
        raise UserError(user_error.reason, f"{path}: {user_error}") from None


def add_to_model(path: Path, runs: list[Run], weights: Weights | None) -> ModelSpec:
    with locked(path.parent, wait=True):
        spec = read_model(path).adding(runs, weights).stored()
        files.write_atomically(path, json.dumps(spec.document()))
        return spec
