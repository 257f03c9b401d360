"""A local tuning's files: its progress, its results and its model."""

import fcntl
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import Field, ValidationError

from sparktune.api.base import FORMAT_VERSION, Model
from sparktune.api.model import ModelSpec, Run, Weights
from sparktune.api.trial import Trial
from sparktune.errors import Refusal
from sparktune.learning.experience import Memory


class State(Model):
    format_version: int = FORMAT_VERSION
    uid: str = Field(default_factory=lambda: str(uuid.uuid4()))
    fingerprint: str
    """Stands for everything whose change would invalidate the trials. The job itself is not stored."""
    elapsed_seconds: float = 0
    trials: list[Trial] = Field(default_factory=list)


def write_atomically(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


@contextmanager
def locked(folder: Path, wait: bool) -> Iterator[None]:
    try:
        # Drivers' logs go here, and they may quote secrets.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / ".lock").open("w")
    except OSError as error:
        raise Refusal("Unwritable", f"cannot write to {folder}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise Refusal("AlreadyRunning", f"another tuning is using {folder}") from None
        yield


def read_state(folder: Path, fingerprint: str) -> State:
    path = folder / "state.json"
    if not path.exists():
        if any((folder / name).exists() for name in ("spark-defaults.conf", "conf.json", "patch.yaml")):
            raise Refusal("OutputTaken", f"{folder} holds files that a result would overwrite: choose another --output")
        return State(fingerprint=fingerprint)
    try:
        state = State.model_validate_json(path.read_bytes())
    except ValidationError:
        raise Refusal("StateDamaged", f"{path} cannot be read: restore it, or choose another --output") from None
    if state.format_version > FORMAT_VERSION:
        raise Refusal("StateTooNew", f"a later release wrote {path}: upgrade sparktune")
    if state.fingerprint == fingerprint:
        return state
    if all(trial.status.cause and not trial.spec.settings for trial in state.trials):
        return State(fingerprint=fingerprint)  # it never worked, so the edit is the fix and nothing is lost
    raise Refusal(
        "JobChanged",
        f"the job has changed since the trials in {folder} ran, and only its budget, limits and training may: "
        "undo the change, or choose another --output",
    )


def write_state(folder: Path, state: State) -> None:
    write_atomically(folder / "state.json", json.dumps(state.document(), indent=1))


def read_model(path: Path) -> Memory:
    try:
        return Memory.read(json.loads(path.read_bytes())) if path.exists() else Memory()
    except ValueError:
        raise Refusal("ModelDamaged", f"{path} cannot be read: restore or delete it") from None
    except Refusal as refusal:
        raise Refusal(refusal.reason, f"{path}: {refusal}") from None


def add_to_model(path: Path, runs: list[Run], weights: Weights | None) -> ModelSpec:
    with locked(path.parent, wait=True):
        spec = read_model(path).adding(runs, weights).stored()
        write_atomically(path, json.dumps(spec.document()))
        return spec
