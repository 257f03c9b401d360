"""Reads users' manifests, and explains common mistakes such as an unrendered template."""

import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import yaml

from sparktune.errors import UserError
from sparktune.spark.documents import Json

JOB_KIND = "SparkTuningJob"
_MAX_FILE_BYTES = 2 * 2**20
_MAX_VALUES = 200_000
_MAX_DEPTH = 64
# This matches the template syntax of Helm, Jinja and Airflow, or a placeholder where a value should start.
_PLACEHOLDER = re.compile(rb"^[^#\n]*?(\{\{|\{%|: *\{[A-Z_]+\})", re.MULTILINE)
# Nothing expands a shell variable in these fields.
_NEVER_EXPANDED = (".image", ".mainApplicationFile", ".memory", ".cores", ".instances")


class _Loader(yaml.SafeLoader):
    """Keeps dates, times and `=` as the text that was written, as kubectl does."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind = node.tag.rpartition(":")[2]
        if kind in ("timestamp", "value") or (kind in ("int", "float") and ":" in node.value):
            return node.value
        return super().construct_object(node, deep)


def read_documents(path: Path) -> list[Json]:
    """Returns every object in a file, or in standard input if the path is `-`. A List gives its items."""
    return parse_documents(path, read_content(path))


def read_content(path: Path) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            content: bytes = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError("Unreadable", f"cannot read {path}: {error.strerror}") from None
    if len(content) > _MAX_FILE_BYTES:
        raise UserError("TooLarge", f"{path} is over the limit of {_MAX_FILE_BYTES // 2**20} MiB")
    return content


def parse_documents(path: Path, content: bytes) -> list[Json]:
    try:
        loaded = list(yaml.load_all(content, _Loader))
    except yaml.YAMLError as error:
        raise _syntax_error(path, content, error) from None
    except RecursionError:
        raise UserError("TooLarge", f"{path} is nested too deeply") from None
    _check_size(path, loaded)
    return list(_objects(loaded))


def _objects(value: object) -> Iterator[Json]:
    if isinstance(value, list):
        for item in value:
            yield from _objects(item)
    elif isinstance(value, dict):
        yield from _objects(value["items"]) if "items" in value else [value]


def _check_size(path: Path, loaded: object) -> None:
    """Counts values level by level, because a few aliases can stand for billions of values, or for themselves."""
    level, count = [loaded], 0
    for _ in range(_MAX_DEPTH):
        containers = [each for each in level if isinstance(each, dict | list)]
        if (count := count + sum(map(len, containers))) > _MAX_VALUES:
            break
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    if level:
        message = f"{path} holds over {_MAX_VALUES} values, or is nested too deeply, with its aliases"
        raise UserError("TooLarge", message)


def _syntax_error(path: Path, content: bytes, error: yaml.YAMLError) -> UserError:
    """Quotes no line of the file, since it may hold a secret."""
    if placeholder := _PLACEHOLDER.search(content):
        line = len(content[: placeholder.end()].splitlines())
        return unrendered(f"line {line} of {path}")
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        # PyYAML's message quotes an alias or a tag that it does not know.
        problem = re.sub(r""" ?(['"]).{3,}\1""", "", error.problem or "")
        return UserError("InvalidFile", f"{path} is not valid YAML: line {error.problem_mark.line + 1}: {problem}")
    return UserError("InvalidFile", f"{path} is not text in UTF-8 or UTF-16")


def unrendered(where: str) -> UserError:
    message = f"this is an unrendered template: {where} has a placeholder. Render it first"
    return UserError("UnrenderedTemplate", message)


def check_rendered(value: object, where: str = "spec") -> None:
    """Refuses placeholders that YAML took for text or for a map."""
    if isinstance(value, dict):
        if len(value) == 1 and None in value.values() and re.fullmatch(r"[A-Z_]+", str(*value)):
            raise unrendered(where)
        for key, item in value.items():
            # Kubeflow itself fills these in.
            if key not in ("sparkUIOptions", "driverIngressOptions", "annotations", "monitoring"):
                check_rendered(item, f"{where}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            check_rendered(item, f"{where}[{index}]")
    elif isinstance(value, str):
        shell_variable = "${" in value and where.endswith(_NEVER_EXPANDED)
        if shell_variable or re.search(r"\{\{(?!APP_ID|EXECUTOR_ID|SPARK_VERSION)[^{}]*\}\}", value):
            raise unrendered(where)
