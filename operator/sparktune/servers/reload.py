"""Writes each tier's config and reloads its server. If one reload fails, every tier is rolled back."""

import codecs
import re
import tempfile
from pathlib import Path
from subprocess import DEVNULL, TimeoutExpired, call

from sparktune import files
from sparktune.errors import UserError
from sparktune.servers.spec import Tier, Values

_TIMEOUT_SECONDS = 60  # A reload command that takes longer counts as failed.
_PLACEHOLDER = re.compile(rb"\$\{(\w+)\}")


class ReloadFailed(Exception):
    """A config could not be written, or its server did not reload it."""


class Reloader:
    def __init__(self, tiers: list[Tier], home: Path) -> None:
        self._tiers, self._home = tiers, home
        self._templates = {tier.name: _read_template(tier) for tier in tiers}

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

    def back_up_configs(self) -> None:
        """Call this before the first write, because a config may contain more than its template does."""
        for tier in self._tiers:
            original = tier.config.with_name(f".{tier.config.name}.original")
            if tier.config.exists() and not original.exists():
                files.write_new(original, tier.config.read_bytes(), tier.config.stat().st_mode & 0o777)

    def _render(self, tier: Tier, values: Values) -> bytes:
        """A placeholder that is not a parameter is left alone, because it may be the server's own variable."""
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
        # The output goes to a file, because a server that the command starts would hold a pipe open.
        with tempfile.TemporaryFile() as log:
            try:
                code = call(
                    tier.reload, cwd=self._home, stdin=DEVNULL, stdout=log, stderr=log, timeout=_TIMEOUT_SECONDS
                )
            except TimeoutExpired:
                raise ReloadFailed(f"the reload of {tier.name} took over {_TIMEOUT_SECONDS} s") from None
            if code:
                log.seek(0)
                output = " ".join(log.read(500).decode(errors="replace").split())
                raise ReloadFailed(f"the reload of {tier.name} exited with {code}: {output}")


def _read_template(tier: Tier) -> bytes:
    # A server would read an editor's byte order mark as part of the first directive.
    template = files.read_bytes(tier.template).removeprefix(codecs.BOM_UTF8)
    if unused := [name for name in tier.parameters if name.encode() not in _PLACEHOLDER.findall(template)]:
        raise UserError("InvalidSpec", f"{tier.template} has no ${{{unused[0]}}}")
    return template
