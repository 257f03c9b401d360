"""Finds the job or the application that `plan`, `init` and `tune` work on, among the objects in a file."""

import os
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from sparktune.api.base import API_VERSION
from sparktune.api.documents import JOB_KIND, check_rendered, parse_documents, read_content
from sparktune.api.job import ApplicationRef, JobSpec
from sparktune.backends import registry
from sparktune.backends.base import ResourceBackend
from sparktune.backends.kubeflow import airflow
from sparktune.cli import submit_files
from sparktune.errors import UserError
from sparktune.spark.documents import Json, dig

_OWN_KINDS = {f"SparkTuning{name}" for name in ("Job", "Trial", "Model", "Policy", "History")}


def select_given(words: list[str], name: str | None, kinds: Collection[str]) -> tuple[list[Json], str]:
    """`words` are a file or a spark-submit command. Also returns a name for an application that has none."""
    file, documents = Path("the command"), None
    if len(words) == 1 and "-submit " in words[0] and not os.access(words[0], os.F_OK):
        documents = submit_files.from_file(file, words[0].encode())  # It was given in quotes.
    elif len(words) > 1 and submit_files.is_command(words):
        documents = [submit_files.from_command(words, Path())]
    if documents:
        return _chosen(file, documents, name, kinds), name or "application"
    if len(words) > 1:
        raise UserError("InvalidFile", "expected one file, or -- followed by a spark-submit command")
    return select(Path(words[0]), name, kinds), name or _default_name(Path(words[0]))


def select(file: Path, name: str | None, kinds: Collection[str]) -> list[Json]:
    """Returns one job followed by the applications that it may refer to or, if no job matches, one application."""
    content = read_content(file)
    documents = submit_files.from_file(file, content) or list(map(airflow.submitted, parse_documents(file, content)))
    return _chosen(file, documents, name, kinds)


def _chosen(file: Path, documents: list[Json], name: str | None, kinds: Collection[str]) -> list[Json]:
    if name and len(documents) == 1 and is_converted(documents[0]):
        documents[0]["metadata"]["name"] = name
    if any(each.get("apiVersion") == API_VERSION and str(each.get("kind")) not in _OWN_KINDS for each in documents):
        # Without this check, `plan` would skip a job whose kind is misspelt and plan only its application.
        raise UserError("InvalidFile", f"an object of {API_VERSION} in {file} has an unknown kind: is it a {JOB_KIND}?")
    candidates = [each for each in documents if str(each.get("kind")) in kinds]
    if not candidates:
        return []
    matches = [each for each in candidates if name is None or name in _qualified_names(each)]
    matches = matches or [each for each in candidates if not _name(each)]
    matches = [each for each in matches if each["kind"] == JOB_KIND] or matches
    if not matches:
        raise UserError("NotFound", f"nothing in {file} is named {name}: give --name one of {_choices(candidates)}")
    if len(matches) > 1:
        what = f"{JOB_KIND}s" if matches[0]["kind"] == JOB_KIND else "applications"
        message = f"{file} holds {len(matches)} {what}: choose one with --name: {_choices(matches)}"
        raise UserError("InvalidFile", message)
    if matches[0]["kind"] != JOB_KIND:
        return matches
    applications = [each for each in documents if str(each.get("kind")) in registry.kind_names()]
    same_namespace = [each for each in applications if _namespace(each) == _namespace(matches[0])]
    taken = {(each["kind"], _name(each)) for each in same_namespace}
    return [*matches, *same_namespace, *(each for each in applications if (each["kind"], _name(each)) not in taken)]


def find_job(selected: list[Json]) -> tuple[str, JobSpec] | None:
    """Parses the job that `select` chose, if it chose one."""
    if not selected or (job := selected[0])["kind"] != JOB_KIND:
        return None
    if job.get("apiVersion") != API_VERSION:
        raise UserError("InvalidFile", f"the SparkTuningJob's apiVersion must be {API_VERSION}")
    check_rendered(job.get("spec"))
    return name_of(job), JobSpec.parse(job.get("spec"))


def find_source(spec: JobSpec, documents: list[Json]) -> ResourceBackend:
    """Returns the application that the job refers to, or else the job's template."""
    if reference := spec.workload.application_ref:
        return registry.source_of(find_application(documents, reference))
    return registry.source_of_template(spec.workload.template)


def find_application(documents: list[Json], reference: ApplicationRef | None = None) -> Json:
    found = [document for document in documents if document.get("kind") in registry.kind_names()]
    if reference:
        names = [(dig(each, "metadata", "name"), each) for each in found if _is_of(each, reference)]
        # Airflow names an application as it submits it, so one without a name may be the one that is meant.
        found = [each for name, each in names if name == reference.name] or [each for name, each in names if not name]
        if not found:
            message = f"the job refers to {reference.kind} {reference.name}: add it to the file"
            raise UserError("ApplicationNotFound", message)
    if len(found) != 1:
        hint = "" if found else "; any other job goes under spec.workload.template of a SparkTuningJob"
        kinds = " or ".join(registry.kind_names())
        expected = f"expected one {kinds}, spark-submit command or spark-defaults.conf"
        raise UserError("InvalidFile", f"{expected}, and found {len(found)}{hint}")
    registry.operator_of(found[0])
    check_rendered(found[0].get("spec"))
    return found[0]


def is_converted(document: Json) -> bool:
    """Tells whether an application was made from a command or a conf file."""
    return bool(dig(document, "metadata", "annotations", submit_files.SOURCE_ANNOTATION))


def _is_of(document: Json, reference: ApplicationRef) -> bool:
    """Two operators have a kind of the same name. One of an unknown group is let through, to be refused by name."""
    group = str(document.get("apiVersion")).partition("/")[0]
    known = group in {kind.group for kind in registry.kinds()}
    return bool(document["kind"] == reference.kind) and (group == reference.api_group or not known)


def name_of(document: Json, default: str = "") -> str:
    name = _name(document) or default
    check_rendered(name, "metadata.name")
    if not re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?", name):
        message = f"the {document['kind']} needs a metadata.name of lower-case letters, digits, - and ."
        raise UserError("InvalidFile", message)
    return name


def _default_name(file: Path) -> str:
    """Names an application after its file. An Airflow manifest may have no name, since its task supplies one."""
    return re.sub("[^a-z0-9]+", "-", file.stem.lower()).strip("-") or "application"


def _name(document: Json) -> str:
    return str(dig(document, "metadata", "name") or "")


def _namespace(document: Json) -> str:
    return str(dig(document, "metadata", "namespace") or "")


def _qualified_names(document: Json) -> list[str]:
    """Lists the values of --name that match, shortest first. A plain name may repeat across namespaces and kinds."""
    name, namespace, kind = _name(document) or "unnamed", _namespace(document), document["kind"]
    places = [f"{namespace}/", f"{kind}/", f"{namespace}/{kind}/"] if namespace else [f"{kind}/"]
    return [name, *(place + name for place in places)]


def _choices(documents: list[Json]) -> str:
    uses = Counter(name for each in documents for name in _qualified_names(each))
    names = [min(_qualified_names(each), key=uses.__getitem__) for each in documents]
    return ", ".join(names) + (" (give each a metadata.name of its own first)" if len(set(names)) < len(names) else "")
