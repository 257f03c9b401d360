"""Keeps a job's secrets out of everything that sparktune prints or stores in the open."""

import re
from collections.abc import Iterator
from typing import Any

from sparktune.spark.application import Json
from sparktune.spark.catalogue import CATALOGUE
from sparktune.spark.sensitive import SENSITIVE_NAME

MASK = "***"
_WORDS = SENSITIVE_NAME.pattern
# Each pattern's last group is the secret.
_INSIDE_TEXT = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(://[^/\s:@]*:)([^\s]{1,512})(?=@)",
        r"(jdbc:oracle:\w+:\w+/)([^\s@]+)(?=@)",
        r"\b((?:bearer|basic) )([\w.~+/=-]{12,})",
        rf"""((?:{_WORDS}|\bsig)[\w.-]{{0,40}}["']?\s?[=:]\s?)("[^"]*"|'[^']*'|[^\s;&,"']+)""",
        rf"(--[\w-]{{0,40}}(?:{_WORDS})[\w-]{{0,40}} )([^\s-]\S*)",
    )
]
_FREE_MAPS = ("sparkConf", "hadoopConf", "envVars", "annotations")
_PLAIN = re.compile(r"true|false|[\d.]{1,5}[a-z]{0,3}", re.I)


def mask_text(text: str) -> str:
    for pattern in _INSIDE_TEXT:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def mask_manifest(value: Any, name: str = "") -> Any:
    """A copy in which values with a telling name, and secrets inside longer values, are masked."""
    if isinstance(value, list):
        flags = ["", *map(str, value)] if name in ("arguments", "args", "command") else [""] * len(value)
        return [
            MASK if re.fullmatch(r"-[\w.-]+", flag) and SENSITIVE_NAME.search(flag) else mask_manifest(item)
            for flag, item in zip(flags, value, strict=False)
        ]
    if isinstance(value, dict):

        def telling(key: str) -> bool:
            if key == "value":
                return bool(SENSITIVE_NAME.search(str(value.get("name"))))
            return name in _FREE_MAPS and bool(SENSITIVE_NAME.search(key))

        return {key: MASK if telling(key) else mask_manifest(item, key) for key, item in value.items()}
    return mask_text(value) if isinstance(value, str) else value


class Redactor:
    """Cleans text, such as a line of a driver's log, that may quote the given manifests."""

    def __init__(self, *manifests: Json) -> None:
        found = {secret for manifest in manifests for secret in _secrets(manifest, mask_manifest(manifest))}
        self._secrets = sorted((secret for secret in found if len(secret) >= 4), key=len, reverse=True)

    def __call__(self, text: str, limit: int = 500) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        text = " ".join(mask_text(text[: limit * 8]).split())
        return text if len(text) <= limit else text[: limit - 1] + "…"


def _secrets(value: Any, masked: Any, name: str = "", free: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets(item, masked[key], key, name in _FREE_MAPS or (free and key == "value"))
    elif isinstance(value, list):
        for item, masked_item in zip(value, masked, strict=True):
            yield from _secrets(item, masked_item, free=name == "env")
    elif value is not None:
        text = str(value)
        # A secret may hide under any name, so messages quote no free-form value at all.
        if masked == MASK or (free and len(text) >= 8 and name not in CATALOGUE):
            yield from [] if _PLAIN.fullmatch(text) else [text]
        for pattern in _INSIDE_TEXT:
            yield from (match[2].strip("\"'") for match in pattern.finditer(text))
