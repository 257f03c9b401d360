"""Each period, the control loop measures, asks the fuzzy controller, reloads the servers and saves its state."""

import json
from pathlib import Path

from pydantic import Field

from sparktune import files
from sparktune.api.base import FORMAT_VERSION, Model
from sparktune.errors import UserError
from sparktune.servers.meter import Meter
from sparktune.servers.reload import Reloader, ReloadFailed
from sparktune.servers.spec import ControlSpec, Values
from sparktune.telemetry.promql import NoAnswer
from sparktune_rl.fuzzy import Actuator, FuzzyController, FuzzyState


class ControlState(Model):
    format_version: int = FORMAT_VERSION
    values: Values = Field(default_factory=dict)
    """These are the last values that the servers reloaded successfully."""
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
        self._meter, self._reloader = Meter(spec), Reloader(spec.tiers, home)
        self._state = self._load_state()
        actuators = [
            Actuator(spec.tiers.index(tier), parameter.scale, 1 if parameter.relief == "up" else -1)
            for tier, _, parameter in spec.parameters
        ]
        self._controller = FuzzyController(actuators, self._state.controller)

    def start(self) -> None:
        """Applies the stored values, in case the previous process was killed in the middle of a change."""
        if not self._path.exists():
            self._reloader.back_up_configs()
        try:
            self._reloader.apply(self._state.values)
        except ReloadFailed as error:
            raise UserError("ReloadFailed", str(error)) from None
        self._save()

    def period(self) -> Report:
        spec, state = self._spec, self._state
        try:
            reading = self._meter.read()
        except NoAnswer as error:
            state.controller.last = None  # The next reading will not show the effect of the last move alone.
            return Report(action="held", values=state.values, why=str(error))
        positions = self._controller.step(reading.error, spec.positions(state.values), reading.loads)
        values = spec.values(each.value(at) for (_, _, each), at in zip(spec.parameters, positions, strict=True))
        action, why = "rested" if values == state.values else "moved", None
        try:
            if values != state.values:
                self._reloader.apply(values)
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

    def _load_state(self) -> ControlState:
        """Adapts the stored state to the control file, whose ranges or parameters may have been edited."""
        state = ControlState()
        if self._path.exists():
            state = files.read_stored(self._path, ControlState, FORMAT_VERSION, "restore or delete it")
        values = self._spec.values(
            min(max(state.values.get(tier.name, {}).get(name, parameter.start), parameter.min), parameter.max)
            for tier, name, parameter in self._spec.parameters
        )
        # Comparing the text also detects a new order of the parameters, which makes the stored slopes invalid.
        if str(values) != str(state.values):
            state.controller.slopes = []
        state.values, state.controller.last = values, None
        return state

    def _save(self) -> None:
        files.write_atomically(self._path, json.dumps(self._state.document(), indent=1))
