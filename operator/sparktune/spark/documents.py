"""Reads, patches and hashes JSON documents, such as Kubernetes objects."""

import copy
import hashlib
import json
from typing import Any

Json = dict[str, Any]


def merge(target: Any, patch: Any) -> Any:
    """Applies a JSON merge patch (RFC 7386) to a copy of `target`."""
    if not isinstance(patch, dict):
        return copy.deepcopy(patch)
    merged = copy.deepcopy(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge(merged.get(key), value)
    return merged


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def digest(value: object, length: int = 12) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:length]
