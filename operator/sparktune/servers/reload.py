"""Writes each tier's config and reloads it: all of them, or none."""

import re
import subprocess
import tempfile
from pathlib import Path

from sparktune import files
from sparktune.errors import UserError
from sparktune.servers.spec import Tier

Values = dict[str, dict[str, int]]
"""By tier and parameter."""

_RELOAD_SECONDS = 60
_PLACEHOLDER = re.compile(rb"\$\{(\w+)\}")


class ReloadFailed(Exception):
    pass


class Servers:
    def __init__(self, tiers: list[Tier], home: Path) -> None:
        self._tiers, self._home = tiers, home
        self._templates = {tier.name: _template(tier) for tier in tiers}

    def apply(self, values: Values) -> None:
        undo: list[tuple[Tier, bytes | None]] = []
        try:
            for tier in self._tiers:
                before, after = tier.config.read_bytes() if tier.config.exists() else None, self._render(tier, values)
                if before != after:
                    files.write_atomically(tier.config, after)
                    undo.append((tier, before))
                    self._reload(tier)
        except (OSError, ReloadFailed) as error:
            problems = [str(error), *filter(None, (self._restore(*each) for each in reversed(undo)))]
            raise ReloadFailed("; and going back, ".join(problems)) from None

    def keep_originals(self) -> None:
        """Before the first write, since a config may hold more than its template does."""
        for tier in self._tiers:
            original = tier.config.with_name(f".{tier.config.name}.original")
            if tier.config.exists() and not original.exists():
                files.write_new(original, tier.config.read_bytes(), tier.config.stat().st_mode & 0o777)

    def _render(self, tier: Tier, values: Values) -> bytes:
        """The server's own ${VARIABLES} stay as they are."""
        known = {name.encode(): str(value).encode() for name, value in values[tier.name].items()}
        return _PLACEHOLDER.sub(lambda match: known.get(match[1], match[0]), self._templates[tier.name])

    def _restore(self, tier: Tier, content: bytes | None) -> str | None:
        try:
            if content is None:
                tier.config.unlink(missing_ok=True)
            else:
                files.write_atomically(tier.config, content)
            self._reload(tier)
        except (OSError, ReloadFailed) as error:
            return str(error)
        return None

    def _reload(self, tier: Tier) -> None:
        # A pipe would be held open by any server that the command starts.
        with tempfile.TemporaryFile() as log:
            try:
                code = subprocess.call(
                    tier.reload,
                    cwd=self._home,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=_RELOAD_SECONDS,
                )
            except subprocess.TimeoutExpired:
                raise ReloadFailed(f"the reload of {tier.name} took over {_RELOAD_SECONDS} s") from None
            if code:
                log.seek(0)
                said = " ".join(log.read(500).decode(errors="replace").split())
                raise ReloadFailed(f"the reload of {tier.name} exited with {code}: {said}")


def _template(tier: Tier) -> bytes:
    try:
        # Servers take an editor's byte order mark for part of the first directive.
        template = tier.template.read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise UserError("Unreadable", f"cannot read {tier.template}: {error.strerror}") from None
    if unused := [name for name in tier.parameters if name.encode() not in _PLACEHOLDER.findall(template)]:
        raise UserError("InvalidSpec", f"{tier.template} has no ${{{unused[0]}}}")
    return template
