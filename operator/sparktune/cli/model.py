"""`sparktune model` exports, imports and trains models."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import typer
import yaml

from sparktune.api.base import API_VERSION, NAME_PATTERN
from sparktune.api.documents import read_documents
from sparktune.api.model import ModelSpec, Run, Weights
from sparktune.cli import local_store
from sparktune.cli.connection import connected
from sparktune.cli.manifests import name_of
from sparktune.cli.measured_csv import read_measured
from sparktune.controllers import models
from sparktune.controllers.kinds import MODEL
from sparktune.errors import UserError
from sparktune.files import as_user_error, write_new
from sparktune.search.experience import ExperienceStore
from sparktune.search.measured import experience_of
from sparktune.spark.documents import Json


@dataclass(frozen=True)
class Place:
    """Models are kept in a local folder if one is given, and otherwise in a namespace."""

    folder: Path | None
    namespace: str | None
    context: str | None

    def read(self, name: str) -> ExperienceStore | None:
        if self.folder:
            path = self.folder / f"{_checked(name)}.json"
            return local_store.read_model(path) if path.exists() else None
        with connected(self.namespace, self.context) as (cluster, namespace):
            return models.read(cluster, namespace, _checked(name))

    def add(self, name: str, runs: list[Run], weights: Weights | None) -> ModelSpec:
        if self.folder:
            return local_store.add_to_model(self.folder / f"{name}.json", runs, weights)
        with connected(self.namespace, self.context) as (cluster, namespace):
            return models.add(cluster, namespace, name, runs, weights)


def run_export(name: str, place: Place, output: Path | None, as_json: bool) -> None:
    if (experience := place.read(name)) is None:
        raise UserError("NotFound", f"there is no model {name} in {place.folder or 'this namespace'}")
    _emit(name, experience.stored(), output, as_json, {})


def run_import(file: Path, name: str | None, place: Place, as_json: bool) -> None:
    found = [document for document in read_documents(file) if document.get("kind") == MODEL.name]
    if len(found) != 1:
        raise UserError("InvalidFile", f"expected one {MODEL.name} in {file}, and found {len(found)}")
    name, incoming = name or name_of(found[0]), ExperienceStore.read(found[0].get("spec"))
    existing = place.read(name) or ExperienceStore()
    together = existing.adding(incoming.runs)
    if together.stored().runs < len(together.runs):
        message = f"{name} has no room for these runs beside its own: import them under another --name"
        raise UserError("ModelFull", message)
    runs = place.add(name, incoming.runs, None if existing.weights else incoming.weights).runs
    added = len(together.runs) - len(existing.runs)
    message = f"{name}: {added} runs added, {runs} in all."
    typer.echo(json.dumps({"name": name, "added": added, "runs": runs}) if as_json else message)


def run_train(files: list[Path], name: str, output: Path | None, as_json: bool) -> None:
    from sparktune.search.transfer import held_out_agreement

    read = [read_measured(file) for file in files]
    measured = list({run.uid: run for runs, _ in read for run in runs}.values())
    if not (experience := experience_of(measured)):
        raise UserError("InvalidFile", "no run in the files finished, so there is nothing to learn from")
    spec = ExperienceStore(experience).stored()
    agreement = held_out_agreement(ExperienceStore.read(spec).runs)
    left_out = sorted(set[str]().union(*(columns for _, columns in read)))
    notes = [f"The model keeps {spec.runs} of {len(measured)} runs."]
    if left_out:
        notes.append(f"Left out, as they are not numbers, switches or known choices: {', '.join(left_out)}.")
    if agreement is not None:
        notes.append(f"Its critics rank runs that they did not see with a correlation of {agreement:.2f}.")
    _emit(_checked(name), spec, output, as_json, {"read": len(measured), "leftOut": left_out, "agreement": agreement})
    typer.echo("\n".join(notes), err=True)


def _emit(name: str, spec: ModelSpec, output: Path | None, as_json: bool, figures: Json) -> None:
    manifest = {"apiVersion": API_VERSION, "kind": MODEL.name, "metadata": {"name": name}, "spec": spec.document()}
    if output:
        with as_user_error("Unwritable", f"write {output}"):
            write_new(output, yaml.safe_dump(manifest, sort_keys=False))
    if as_json:
        result = {"output": str(output)} if output else {"model": manifest}
        typer.echo(json.dumps({"name": name, "runs": spec.runs} | figures | result))
    elif not output:
        typer.echo(yaml.safe_dump(manifest, sort_keys=False), nl=False)


def _checked(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise UserError("InvalidName", "a model's name has lower-case letters, digits, - and .")
    return name
