"""Turns a spark-submit command, a script that holds one or a spark-defaults.conf into a SparkApplication."""

import io
import json
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path

import javaproperties

from sparktune.api.base import GROUP
from sparktune.api.documents import read_content, unrendered
from sparktune.backends import conf_only
from sparktune.backends.kubeflow import Kubeflow
from sparktune.errors import UserError
from sparktune.spark import command_line
from sparktune.spark.catalogue import Settings
from sparktune.spark.documents import Json
from sparktune.spark.job_names import without_run_ids

SOURCE_ANNOTATION = f"{GROUP}/read-from"
"""It marks an application that exists in no cluster, so that a job cannot refer to it."""

_COMMAND = re.compile(r"(.*[/\\])?spark\d?-submit(\.cmd)?")
_MANIFEST = re.compile(r"""^[^#\n]*?(?<![\w.])(kind|apiVersion)["']?[ \t]*:""", re.MULTILINE)
_SETTINGS = re.compile(r"^\s*spark\.\w", re.MULTILINE)
_SCRIPT = re.compile(r"^[^#\n]*?\b(SPARK_[A-Z_]+=|spark\d?-(submit|sql|shell)\b|pyspark\s)", re.MULTILINE)
# Spark itself fills in ${env:NAME} and ${spark.some.key}, and a nested class has a $ after a letter.
_SHELL_VARIABLE = re.compile(r"`|\$\(|\$\{\w+(:-[^}]*)?\}|\$[A-Z_@*\d]+(?![a-z])|(?<![\w)])\$[a-z]")
# They say how to submit the job, which the operator then does in its own way.
_OF_SUBMISSION = ("spark.master", "spark.submit.deployMode", "spark.kubernetes.context")
_OF_SUBMISSION_PREFIXES = ("spark.kubernetes.submission.", "spark.kubernetes.authenticate.submission.")


def is_command(words: Sequence[str]) -> bool:
    return bool(words and _COMMAND.fullmatch(words[0]))


def from_command(words: Sequence[str], folder: Path) -> Json:
    """`folder` is where a relative --properties-file starts."""
    options, (main_file, *arguments) = command_line.split(words[1:])
    conf, beating, fields = Settings(), Settings(), Json()
    for name, value in options:
        if name in ("--conf", "-c"):
            key, equals, value = value.partition("=")
            if not equals:
                raise UserError("InvalidCommand", "each --conf of spark-submit takes KEY=VALUE")
            conf[key] = value
        elif name in ("--properties-file", "--extra-properties-file"):
            conf = _properties(_text(read_content(folder / value))) | conf
        elif name in command_line.SETTING_OPTIONS:
            beating[command_line.SETTING_OPTIONS[name]] = value
        elif name in ("--class", "--proxy-user"):
            fields["mainClass" if name == "--class" else "proxyUser"] = value
        else:
            raise UserError("InvalidCommand", f"spark-submit has no option {name} that sparktune knows")
    if not main_file:
        raise UserError("InvalidCommand", "the spark-submit command names no jar, Python file or R file")
    fields |= {"mainApplicationFile": main_file} | ({"arguments": arguments} if arguments else {})
    return _application(conf | beating, fields, "command")


def from_file(path: Path, content: bytes) -> list[Json] | None:
    """Returns None if the file is none of these, and so may hold manifests."""
    if _MANIFEST.search(text := _text(content)):
        return None
    if _SCRIPT.search(text) and (commands := list(_commands(path, text))):
        return [from_command(words, path.parent) for words in commands]
    if _SETTINGS.search(text):
        return [_application(_properties(text), {}, "conf")]
    if _SCRIPT.search(text):
        raise UserError("NotAManifest", f"{path} holds no manifest, no spark-submit command and no Spark settings")
    return None


def _text(content: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors="replace").read()


def _properties(text: str) -> Settings:
    try:
        conf = javaproperties.loads(text)
    except ValueError:
        raise UserError("InvalidFile", "a setting has a \\u that four hexadecimal digits do not follow") from None
    return {key: value.strip() for key, value in conf.items() if key.startswith("spark.")}


def _commands(path: Path, script: str) -> Iterator[list[str]]:
    # shlex would take the end of a line with its comment, and a # within a word for the start of one.
    script = re.sub(r"""("(?:\\.|[^"\\])*"|'[^']*')|(?<!\S)#.*""", lambda match: match[1] or "", script)
    lexer = shlex.shlex(re.sub(r"\\[ \t]*\n", "", script), posix=True, punctuation_chars="\n;&|")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        groups = groupby(lexer, lambda word: bool(word) and not word.strip("\n;&|"))
        statements = [list(words) for is_separator, words in groups if not is_separator]
    except ValueError as error:
        raise UserError("InvalidCommand", f"{path} cannot be read as a shell script: {error}") from None
    for words in statements:
        start = next((place for place, word in enumerate(words) if _COMMAND.fullmatch(word)), None)
        if start is None or words[0] in ("echo", "which", "command", "type") or len(words) == start + 1:
            continue
        end = next((place for place, word in enumerate(words) if re.match(r"\d?>|<", word) and place > start), None)
        command = words[start:end]
        for before, word in pairwise(command):
            if "{{" in word and "{{APP_ID}}" not in word and "{{EXECUTOR_ID}}" not in word:
                raise unrendered(f"the command in {path}")
            if _SHELL_VARIABLE.search(word) and "--master" not in (before, word.partition("=")[0]):
                remedy = "let the shell fill it in, by writing `sparktune init --` before spark-submit"
                raise UserError("UnrenderedTemplate", f"the command in {path} uses a shell variable: {remedy}")
        yield command


def _application(conf: Settings, fields: Json, source: str) -> Json:
    stem = Path(fields.get("mainApplicationFile", "").partition("?")[0]).stem
    name = re.sub("[^a-z0-9]+", "-", without_run_ids(conf.get("spark.app.name") or stem).lower())[:63].strip("-")
    metadata = {"name": name, "namespace": conf.pop("spark.kubernetes.namespace", "")}
    conf = {k: v for k, v in conf.items() if k not in _OF_SUBMISSION and not k.startswith(_OF_SUBMISSION_PREFIXES)}
    # This has the number of executors that Spark starts by default, which is not Kubeflow's.
    conf = conf_only.application(conf, {}).conf
    spec = {"mode": "cluster", **fields, "sparkConf": conf, "driver": {}, "executor": {}}
    if image := conf.pop("spark.kubernetes.container.image", None):
        spec["image"] = image
        if version := re.search(r"spark[\w-]*:v?(\d\.\d+\.\d+)", image):
            spec["sparkVersion"] = version[1]
    metadata = {key: value for key, value in metadata.items() if value}
    return {
        "apiVersion": Kubeflow.RUN.api_version,
        "kind": Kubeflow.RUN.name,
        "metadata": {**metadata, "annotations": {SOURCE_ANNOTATION: source}},
        "spec": spec,
    }
