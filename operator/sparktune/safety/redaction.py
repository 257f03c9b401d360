"""Keeps a job's secrets out of everything that sparktune prints or stores in the open.

A name does not tell whether a value is secret. So stored text loses every argument and environment value, and a
printed manifest keeps only those that are plainly harmless.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from typing import Any

from sparktune.safety import harmless
from sparktune.safety.echoes import TRIAL_PLACEHOLDER, Echoes, Span
from sparktune.spark.documents import Json
from sparktune.spark.sensitive import SENSITIVE_NAME
from sparktune.spark.units import conf_text

MASK = "***"
_NAME = rf"(?:(?:{SENSITIVE_NAME.pattern}|\bsig)[\w.-]{{0,40}}|pw|(?<!by)pass|(?<![a-z])pin)"
_VALUE = r"""("[^"]*"|'[^']*'|[^\s;&,"']+)"""
# Each pattern's group is the secret.
_IN_ANY_FIELD = [
    re.compile(pattern, re.I)
    for pattern in (
        r"://[^/\s:@]*:(\S{1,512})(?=@)",
        # Azure's stores put a container's name where others put a token.
        r"(?<!abfs)(?<!abfss)(?<!wasb)(?<!wasbs)://([^/\s:@]+)(?=@)",
        r"[?&][\w.-]{1,64}=([^\s&\"']+)",
        r"jdbc:oracle:\w+:\w+/([^\s@]+)(?=@)",
        r"\b(?:bearer|basic) ([\w.~+/=-]{12,})",
        rf"""{_NAME}["']?\s?=\s?{_VALUE}""",
        rf"--[\w-]{{0,40}}{_NAME} ([^\s-]\S*)",
    )
]
# Not for a manifest's own fields, where a colon comes before a tag, a port or a version.
_AFTER_COLON = re.compile(rf"""{_NAME}["']?\s?:\s?{_VALUE}""", re.I)

_FREE_MAPS = ("sparkConf", "hadoopConf", "annotations", "serviceAnnotations", "ingressAnnotations", "options")
_ENVIRONMENT_KEY = re.compile(r"spark\.(?:executorEnv|kubernetes\.driverEnv|yarn\.appMasterEnv)\.")
_SHELL_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
_JVM_OPTION = re.compile(
    r"-XX:[-+]\w+|-XX:\w+=[\d.]+[kmgKMG]?|-X(?:m[xsn]|ss)\d+\w?|-verbose:\w+|-ea|-server|--add-\w+=[\w./]+=ALL-UNNAMED"
)
_FRAGMENT = re.compile(r"""[^\s=,;&|:@?"'(){}\[\]<>]+""")
_FOLLOWS_A_NAME = re.compile(r"""=[^=]|["']\s?:|://""")
_MOST_NESTED_ASSIGNMENTS = 3


class _Kind(Enum):
    ARGUMENT = auto()
    ENVIRONMENT = auto()
    JAVA_OPTIONS = auto()
    SETTING = auto()
    FIELD = auto()


_Visit = Callable[[_Kind, str, str], str]
"""Given a value's kind, its name and its text. An argument's name is the argument before it."""


def mask_text(text: str) -> str:
    """For text whose manifest is not known, so that secrets can only be told by their looks."""
    return _masked(text, _suspects(text))


def mask_manifest(value: Any) -> Any:
    """A copy to print, in which the job's free-form values are masked unless they are plainly harmless."""
    return _walk(value, _shown)


class Redactor:
    """Cleans text, such as a line of a driver's log, that may quote the given manifests.

    `${trial}` in a value stands for the name of any trial.
    """

    def __init__(self, *manifests: Json) -> None:
        secrets: set[str] = set()

        def collect(kind: _Kind, name: str, text: str) -> str:
            secrets.update(_secrets(kind, name, text))
            return text

        _walk(list(manifests), collect)
        self._echoes = Echoes(secrets)

    def __call__(self, text: str, limit: int = 500) -> str:
        text = text[: limit * 8]
        text = " ".join(_masked(text, [*self._echoes(text), *_suspects(text)]).split())
        return text if len(text) <= limit else text[: limit - 1] + "…"


def _walk(value: Any, visit: _Visit, name: str = "", kind: _Kind = _Kind.FIELD) -> Any:
    """A copy with each scalar as `visit` returns it."""
    if isinstance(value, list):
        if name in ("arguments", "args", "command"):
            flags = ["", *map(conf_text, value)]
            return [_walk(item, visit, flag, _Kind.ARGUMENT) for flag, item in zip(flags, value, strict=False)]
        return [_walk(item, visit, name, kind) for item in value]
    if isinstance(value, dict):
        return {key: _walk(item, visit, *_role(value, str(key), name, kind)) for key, item in value.items()}
    if value is None or (kind == _Kind.FIELD and not isinstance(value, str)):
        return value
    text = conf_text(value)
    return value if (visited := visit(kind, name, text)) == text else visited


def _role(parent: Json, key: str, parent_name: str, parent_kind: _Kind) -> tuple[str, _Kind]:
    if parent_kind != _Kind.FIELD:
        return key, parent_kind
    if parent_name in ("env", "httpHeaders") and "name" in parent and parent.keys() <= {"name", "value", "valueFrom"}:
        return (str(parent["name"]), _Kind.ENVIRONMENT) if key == "value" else (key, _Kind.FIELD)
    if parent_name in ("env", "envVars") or _ENVIRONMENT_KEY.match(key):
        return key, _Kind.ENVIRONMENT
    if key.lower().endswith("javaoptions"):
        return key, _Kind.JAVA_OPTIONS
    return key, _Kind.SETTING if parent_name in (*_FREE_MAPS, "volumeAttributes") else _Kind.FIELD


def _shown(kind: _Kind, name: str, text: str) -> str:
    match kind:
        case _Kind.ARGUMENT:
            return _shown_argument(text, name)
        case _Kind.ENVIRONMENT:
            return text if harmless.is_harmless(text, name) else MASK
        case _Kind.JAVA_OPTIONS:
            return _SHELL_WORD.sub(lambda word: _shown_java_option(word[0]), text)
        case _Kind.SETTING:
            return text if harmless.is_harmless_setting(name, text) else MASK
        case _Kind.FIELD:
            return _masked(text, _suspects(text, prose=False))


def _shown_java_option(option: str) -> str:
    return option if _JVM_OPTION.fullmatch(option) else _shown_argument(option, "")


def _shown_argument(argument: str, before: str) -> str:
    if re.fullmatch(r"[\w.-]+", before) and harmless.is_telling(before):
        return MASK
    if harmless.is_flag(argument) or harmless.is_harmless(argument):
        return argument
    name, equals, value = argument.partition("=")
    if equals and (harmless.is_flag(name) or re.fullmatch(r"(?:-D|spark\.)[\w.-]+", name)):
        return argument if harmless.is_harmless(value, name) else f"{name}={MASK}"
    if value and re.fullmatch(r"[a-z_]+", name) and not value.isdigit() and harmless.is_harmless(value, name):
        return argument
    return argument[:2] + MASK if re.match(r"-[A-Za-z]", argument) else MASK


def _secrets(kind: _Kind, name: str, text: str) -> Iterator[str]:
    yield from (text[start:end].strip("\"'") for start, end in _suspects(text, prose=kind != _Kind.FIELD))
    if kind == _Kind.JAVA_OPTIONS:
        for option in _SHELL_WORD.findall(text):
            if not _JVM_OPTION.fullmatch(option):
                yield from _with_parts(option)
    elif kind == _Kind.SETTING and harmless.is_harmless_setting(name, text):
        # Short ones are mostly numbers and booleans, which a message about a setting needs.
        if len(text) >= 8 and not harmless.is_tunable(name, text):
            yield text
    elif kind != _Kind.FIELD:
        yield from _with_parts(text)


def _with_parts(value: str) -> Iterator[str]:
    """A job takes its values apart, and may then repeat any part alone."""
    yield value
    yield from _assigned(value)
    words = _SHELL_WORD.findall(value)
    for before, word in zip(["", *words], words, strict=False):
        # The small words of a query or a script are also those of every message.
        if len(words) > 2 and word.isalpha() and len(word) < 6 and not _names_a_value(before):
            continue
        if len(word) > 2:
            yield word
        yield from _assigned(word)
        yield from _fragments(word.replace(TRIAL_PLACEHOLDER, " "))


def _names_a_value(word: str) -> bool:
    return word.startswith("-") or word.endswith(("=", ":")) or harmless.is_telling(word)


def _assigned(word: str) -> Iterator[str]:
    """The X of `-pX`, of `name=X` and of `--conf=name=X`."""
    if re.match(r"-[A-Za-z].", word):
        yield word[2:]
    for _ in range(_MOST_NESTED_ASSIGNMENTS):
        if (word := word.partition("=")[2]).strip("="):
            yield word.strip("\"'")


def _fragments(word: str) -> Iterator[str]:
    """The items of a list, a URL or JSON, without their keys and schemes."""
    for match in _FRAGMENT.finditer(word):
        fragment, assigned = match[0], word[match.start() - 1 : match.start()] in ("=", ":")
        if fragment == "jdbc" or _FOLLOWS_A_NAME.match(word, match.end()) or not re.search(r"\w", fragment):
            continue
        if assigned or len(fragment) > 2:
            yield fragment
        is_login = word.startswith("@", match.end())
        yield from (part for part in fragment.split("/") if is_login or (len(part) > 5 and harmless.is_opaque(part)))


def _suspects(text: str, prose: bool = True) -> Iterator[Span]:
    for pattern in _IN_ANY_FIELD:
        yield from (match.span(1) for match in pattern.finditer(text))
    if prose:
        without_packages = harmless.PACKAGE.sub(lambda package: package[0].replace(":", "/"), text)
        yield from (match.span(1) for match in _AFTER_COLON.finditer(without_packages))


def _masked(text: str, spans: Iterable[Span]) -> str:
    """Spans that overlap become one mask, so that masking one secret cannot leave the end of another."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not pieces:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]
