"""Each period: measure, ask the fuzzy controller, write and reload, and store what was learned."""

import json
from pathlib import Path

from pydantic import Field

from sparktune import files
from sparktune.api.base import FORMAT_VERSION, Model
from sparktune.errors import UserError
from sparktune.servers.meter import Meter
from sparktune.servers.reload import ReloadFailed, Servers, Values
from sparktune.servers.spec import ControlSpec
from sparktune.telemetry.promql import NoAnswer
from sparktune_rl.fuzzy import FuzzyController, FuzzyState, Knob


class ControlState(Model):
    format_version: int = FORMAT_VERSION
    values: Values = Field(default_factory=dict)
    """The last that were reloaded without fault."""
    controller: FuzzyState = Field(default_factory=FuzzyState)


class Report(Model):
    action: str
    values: Values
    why: str | None = None
    relative_throughput: float | None = None
    absolute_throughput: float | None = None
    mean_seconds: float | None = None


class Loop:
    def __init__(self, spec: ControlSpec, home: Path, state_path: Path) -> None:
        self._spec, self._path = spec, state_path
        self._meter, self._servers = Meter(spec), Servers(spec.tiers, home)
        self._parameters = [(tier, name, each) for tier in spec.tiers for name, each in tier.parameters.items()]
        self._state = self._stored()
        knobs = [
            Knob(spec.tiers.index(tier), each.scale, 1 if each.relief == "up" else -1)
            for tier, _, each in self._parameters
        ]
        self._controller = FuzzyController(knobs, self._state.controller)

    def start(self) -> None:
        """Brings the servers to the stored values, in case the last run was cut off in the middle of a change."""
        if not self._path.exists():
            self._servers.keep_originals()
        try:
            self._servers.apply(self._state.values)
        except ReloadFailed as error:
            raise UserError("ReloadFailed", str(error)) from None
        self._save()

    def period(self) -> Report:
        state = self._state
        try:
            reading = self._meter.read()
        except NoAnswer as unknown:
            state.controller.last = None  # the next reading will not be the answer to the last move
            return Report(action="held", values=state.values, why=str(unknown))
        positions = [each.position(state.values[tier.name][name]) for tier, name, each in self._parameters]
        values = self._values(self._controller.step(reading.error, positions, reading.loads))
        action, why = "rested" if values == state.values else "moved", None
        try:
            if values != state.values:
                self._servers.apply(values)
                state.values = values
        except ReloadFailed as error:
            action, why = "restored", str(error)
        self._save()
        return Report(
            action=action,
            values=state.values,
            why=why,
            relative_throughput=round(reading.throughput.relative, 3),
            absolute_throughput=round(reading.throughput.absolute, 1),
            mean_seconds=round(reading.mean_seconds, 3),
        )

    def _values(self, positions: list[float]) -> Values:
        values: Values = {tier.name: {} for tier in self._spec.tiers}
        for (tier, name, parameter), position in zip(self._parameters, positions, strict=True):
            values[tier.name][name] = parameter.value(position)
        return {tier.name: tier.in_order(values[tier.name]) for tier in self._spec.tiers}

    def _stored(self) -> ControlState:
        """Fitted to the file as it is now, whose ranges or parameters may have been edited."""
        state = ControlState()
        if self._path.exists():
            state = files.read_stored(self._path, ControlState, FORMAT_VERSION, "restore or delete it")
        positions = []
        for tier, name, each in self._parameters:
            known = state.values.get(tier.name, {}).get(name, each.start)
            positions.append(each.position(min(max(known, each.min), each.max)))
        values = self._values(positions)
        if str(values) != str(state.values):
            state.controller.slopes = []
        state.values, state.controller.last = values, None
        return state

    def _save(self) -> None:
        files.write_atomically(self._path, json.dumps(self._state.document(), indent=1))
