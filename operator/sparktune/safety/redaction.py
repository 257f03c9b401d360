"""Keeps a job's secrets out of everything that sparktune prints or stores in the open.

A name does not tell whether a value is secret. So stored text loses every argument and environment value, and a
printed manifest keeps only those that are plainly harmless.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from sparktune.safety import harmless
from sparktune.safety.matcher import TRIAL_PLACEHOLDER, SecretMatcher, Span
from sparktune.spark.documents import Json
from sparktune.spark.sensitive import SENSITIVE_NAME
from sparktune.spark.units import conf_text

MASK = "***"
_NAME = rf"(?:(?:{SENSITIVE_NAME.pattern}|\bsig)[\w.-]{{0,40}}|pw|(?<!by)pass|(?<![a-z])pin)"
_VALUE = r"""("[^"]*"|'[^']*'|[^\s;&,"']+)"""
# In each pattern, the first group is the secret.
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
# This one is for prose only. In a manifest's fields, a colon comes before a tag, a port or a version.
_AFTER_COLON = re.compile(rf"""{_NAME}["']?\s?:\s?{_VALUE}""", re.I)

# Whatever the launcher, a map with such a name holds keys and values of the user's choice.
_FREE_FORM_MAP = re.compile(r"\w+Conf|\w*[aA]nnotations|options|volumeAttributes|data")
_ENVIRONMENT_KEY = re.compile(r"spark\.(?:executorEnv|kubernetes\.driverEnv|yarn\.appMasterEnv)\.")
_SHELL_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
_JVM_OPTION = re.compile(
    r"-XX:[-+]\w+|-XX:\w+=[\d.]+[kmgKMG]?|-X(?:m[xsn]|ss)\d+\w?|-verbose:\w+|-ea|-server|--add-\w+=[\w./]+=ALL-UNNAMED"
)
_FRAGMENT = re.compile(r"""[^\s=,;&|:@?"'(){}\[\]<>]+""")
_FOLLOWS_A_NAME = re.compile(r"""=[^=]|["']\s?:|://""")
_MOST_NESTED_ASSIGNMENTS = 3

_Kind = Literal["argument", "environment", "java_options", "setting", "field"]
_Visit = Callable[[_Kind, str, str], str]
"""Takes a value's kind, name and text, and returns its new text. An argument's name is the argument before it."""


def mask_text(text: str) -> str:
    """Masks whatever looks like a secret. Use a Redactor instead if the manifest is known."""
    return _masked(text, _likely_secrets(text))


def mask_manifest(value: Any) -> Any:
    """Returns a copy to print, in which the job's free-form values are masked unless they are harmless."""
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
        self._matcher = SecretMatcher(secrets)

    def __call__(self, text: str, limit: int = 500) -> str:
        text = text[: limit * 8]
        text = " ".join(_masked(text, [*self._matcher(text), *_likely_secrets(text)]).split())
        return text if len(text) <= limit else text[: limit - 1] + "…"


def _walk(value: Any, visit: _Visit, name: str = "", kind: _Kind = "field") -> Any:
    """Returns a copy in which `visit` has replaced each scalar."""
    if isinstance(value, list):
        if name in ("arguments", "driverArgs", "args", "command"):
            flags = ["", *map(conf_text, value)]
            return [_walk(item, visit, flag, "argument") for flag, item in zip(flags, value, strict=False)]
        return [_walk(item, visit, name, kind) for item in value]
    if isinstance(value, dict):
        return {key: _walk(item, visit, *_name_and_kind(value, str(key), name, kind)) for key, item in value.items()}
    if value is None or (kind == "field" and not isinstance(value, str)):
        return value
    text = conf_text(value)
    return value if (visited := visit(kind, name, text)) == text else visited


def _name_and_kind(parent: Json, key: str, parent_name: str, parent_kind: _Kind) -> tuple[str, _Kind]:
    if parent_kind != "field":
        return key, parent_kind
    if parent_name in ("env", "httpHeaders") and "name" in parent and parent.keys() <= {"name", "value", "valueFrom"}:
        return (str(parent["name"]), "environment") if key == "value" else (key, "field")
    if parent_name in ("env", "envVars") or _ENVIRONMENT_KEY.match(key):
        return key, "environment"
    if key.lower().endswith("javaoptions"):
        return key, "java_options"
    return key, "setting" if _FREE_FORM_MAP.fullmatch(parent_name) else "field"


def _shown(kind: _Kind, name: str, text: str) -> str:
    match kind:
        case "argument":
            return _shown_argument(text, name)
        case "environment":
            return text if harmless.is_harmless(text, name) else MASK
        case "java_options":
            return _SHELL_WORD.sub(lambda word: _shown_java_option(word[0]), text)
        case "setting":
            return text if harmless.is_harmless_setting(name, text) else MASK
        case "field":
            return _masked(text, _likely_secrets(text, prose=False))


def _shown_java_option(option: str) -> str:
    return option if _JVM_OPTION.fullmatch(option) else _shown_argument(option, "")


def _shown_argument(argument: str, before: str) -> str:
    if re.fullmatch(r"[\w.-]+", before) and harmless.suggests_secret(before):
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
    yield from (text[start:end].strip("\"'") for start, end in _likely_secrets(text, prose=kind != "field"))
    if kind == "java_options":
        for option in _SHELL_WORD.findall(text):
            if not _JVM_OPTION.fullmatch(option):
                yield from _with_parts(option)
    elif kind == "setting" and harmless.is_harmless_setting(name, text):
        # Short values are mostly numbers and booleans. They stay, so that an error about a setting makes sense.
        if len(text) >= 8 and not harmless.is_tunable(name, text):
            yield text
    elif kind != "field":
        yield from _with_parts(text)


def _with_parts(value: str) -> Iterator[str]:
    """Yields the value and its parts, because a job may parse a value and then log just one part."""
    yield value
    yield from _assigned(value)
    words = _SHELL_WORD.findall(value)
    for before, word in zip(["", *words], words, strict=False):
        # Short words of a query or a script, such as "from", occur in every message and so are not masked.
        if len(words) > 2 and word.isalpha() and len(word) < 6 and not _names_a_value(before):
            continue
        if len(word) > 2:
            yield word
        yield from _assigned(word)
        yield from _fragments(word.replace(TRIAL_PLACEHOLDER, " "))


def _names_a_value(word: str) -> bool:
    return word.startswith("-") or word.endswith(("=", ":")) or harmless.suggests_secret(word)


def _assigned(word: str) -> Iterator[str]:
    """Yields the X of `-pX`, of `name=X` and of `--conf=name=X`."""
    if re.match(r"-[A-Za-z].", word):
        yield word[2:]
    for _ in range(_MOST_NESTED_ASSIGNMENTS):
        if (word := word.partition("=")[2]).strip("="):
            yield word.strip("\"'")


def _fragments(word: str) -> Iterator[str]:
    """Yields the items of a list, a URL or JSON, without their keys and schemes."""
    for match in _FRAGMENT.finditer(word):
        fragment, assigned = match[0], word[match.start() - 1 : match.start()] in ("=", ":")
        if fragment == "jdbc" or _FOLLOWS_A_NAME.match(word, match.end()) or not re.search(r"\w", fragment):
            continue
        if assigned or len(fragment) > 2:
            yield fragment
        is_login = word.startswith("@", match.end())
        yield from (part for part in fragment.split("/") if is_login or (len(part) > 5 and harmless.is_opaque(part)))


def _likely_secrets(text: str, prose: bool = True) -> Iterator[Span]:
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
