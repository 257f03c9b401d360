"""Finds known secrets in a text, even where they are escaped, encoded or truncated."""

import base64
import html
import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

Span = tuple[int, int]

TRIAL_PLACEHOLDER = "${trial}"
_SHORTEST_PREFIX = 6  # A truncated value is recognised if at least this many characters are left.
_TRUNCATION = re.compile(r"\.\.\.|…|\Z")
_STARTS_TOKEN = re.compile(r"(?<![^\W_])|(?<=%[0-9A-Fa-f]{2})|(?<=\\[nrt])|(?<=(?<!\w)-[A-Za-z])")


def _unescape(encoding: str) -> Callable[[re.Match[str]], str]:
    """Decodes a run of escapes such as \\xc3\\xa9 or \\u00e9."""
    return lambda match: bytes.fromhex(re.sub(r"[\\xu]", "", match[0])).decode(encoding, errors="replace")


_PERCENT = re.compile(r"%[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f])+", re.I)
# Both the values and the text go through these in order, so that every spelling of a value comes out the same.
_DECODERS: list[tuple[re.Pattern[str], Callable[[re.Match[str]], str]]] = [
    *[(_PERCENT, lambda match: unquote(match[0]))] * 3,
    (re.compile(r"&#?\w{2,8};"), lambda match: html.unescape(match[0])),
    (re.compile(r"(?:\\{1,4}u[0-9a-fA-F]{4})+"), _unescape("utf-16-be")),
    (re.compile(r"(?:\\{1,4}x[0-9a-fA-F]{2})+"), _unescape("utf-8")),
    (re.compile(r"\\{1,8}[nrt]", re.I), lambda _: " "),
    (re.compile(r"""[\\"']+"""), lambda _: ""),
    (re.compile(r"[\s+]+"), lambda _: " "),
]


class SecretMatcher:
    def __init__(self, values: Iterable[str]) -> None:
        given = {value.strip() for value in values} - {""}
        self._values = {spelling for value in given for spelling in _spellings(value) if spelling}
        self._templates = [
            re.compile(r"[a-z0-9-]{1,63}".join(map(re.escape, parts)))
            for value in self._values
            if len(parts := value.split(TRIAL_PLACEHOLDER)) in (2, 3) and re.search(r"[^\W_]", "".join(parts))
        ]

    def __call__(self, text: str) -> Iterator[Span]:
        yield from self._find(text)
        normalised, origins = _normalised(text)
        if normalised != text:
            yield from ((origins[start][0], origins[end - 1][1]) for start, end in self._find(normalised))

    def _find(self, text: str) -> Iterator[Span]:
        lower, cuts = _lower(text), [match.start() for match in _TRUNCATION.finditer(text)]
        for value in self._values:
            # A short value turns up inside other words by chance, and masking it there would ruin the text.
            if len(value) < (8 if value.isalpha() else 6):
                spans = ((at, at + len(value)) for at in _offsets(text, value))
                yield from (span for span in spans if _is_token(text, *span))
                continue
            value = _lower(value)
            for at in _offsets(lower, value[:_SHORTEST_PREFIX]):
                if lower.startswith(value, at):
                    yield at, at + len(value)
                else:
                    ends = (cut for cut in cuts if at + _SHORTEST_PREFIX <= cut < at + len(value))
                    yield from ((at, end) for end in ends if value.startswith(lower[at:end]))
        for template in self._templates:
            yield from (match.span() for match in template.finditer(text) if _is_token(text, *match.span()))


def _spellings(value: str) -> Iterator[str]:
    yield value
    yield _normalised(value)[0].strip()
    if len(value) >= 4:
        yield base64.b64encode(value.encode(errors="replace")).decode()


def _normalised(text: str) -> tuple[str, list[Span]]:
    """Returns the decoded text and, for each of its characters, the span of `text` that it came from."""
    origins = [(at, at + 1) for at in range(len(text))]
    for pattern, replacement in _DECODERS:
        pieces, moved, done = [], [], 0
        for match in pattern.finditer(text):
            (start, end), new = match.span(), replacement(match)
            pieces += [text[done:start], new]
            moved += origins[done:start] + [(origins[start][0], origins[end - 1][1])] * len(new)
            done = end
        text, origins = "".join(pieces) + text[done:], moved + origins[done:]
    return text, origins


def _lower(text: str) -> str:
    """Lowers the case but keeps every offset. The dotted capital I would otherwise become two characters."""
    return text.replace("İ", "i").lower()


def _offsets(text: str, value: str) -> Iterator[int]:
    at = -1
    while (at := text.find(value, at + 1)) >= 0:
        yield at


def _is_token(text: str, start: int, end: int) -> bool:
    value, before, after = text[start:end], text[max(0, start - 2) : start], text[end : end + 2]
    if not any(map(str.isalnum, value)):
        return not (before[-1:] + after[:1]).strip(" \t\n\"'=[]")
    if value.isdigit() and len(value) < 4 and (re.fullmatch(r"\d\.", before) or re.fullmatch(r"\.\d", after)):
        return False
    return bool(_STARTS_TOKEN.match(text, start)) and not after[:1].isalnum()
