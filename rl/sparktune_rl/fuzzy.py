"""A self-constructing neural fuzzy controller. It needs no torch.

The error is a share of the target, and it is positive when the service is too poor. Each period, Gaussian rules map the
error and its change to one output, which moves the actuators. An actuator's position is between 0 and 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Actuator:
    """One parameter that the controller moves."""

    tier: int = 0  # The index of its tier's load.
    scale: float = 1  # It multiplies each move.
    direction: int = 1  # This is 1 if raising the parameter is expected to lower the error, and -1 otherwise.


@dataclass(frozen=True)
class FuzzyConfig:
    deadband: float = 0.1  # The controller holds still while the error is no larger than this.
    gain: float = 0.5  # A new rule's output for each unit of error.
    max_rules: int = 25
    min_firing: float = 0.85  # A rule is added when no rule fires this strongly.
    reuse_membership: float = 0.95  # A new rule copies a membership function that fits its input this well.
    error_width: float = 0.6  # It is a share of a rule's error, so the rule fades before the error changes sign.
    change_width: float = 0.5  # The width of a new membership function for the change of the error.
    weight_range: tuple[float, float] = (0.3, 3)  # A rule's weight stays within these multiples of gain times error.
    learning_rate: float = 0.3
    max_shift: float = 0.1  # One gradient step moves a centre by at most this share of its width.
    noise: float = 0.02  # A smaller change of the error is ignored.
    weak_slope: float = 0.2  # The sign of a smaller slope is considered uncertain.
    patience: int = 4  # It holds still after this many periods without gain, plus two for each actuator.
    max_hold: int = 30  # After holding outside the deadband for this many periods, it searches again.
    learns_direction: bool = True  # Set it to False if every direction is certain. A worse error then means more load.


# Histories and control state files store the next three classes, so renaming a field needs a migration.
# Their docstrings become descriptions in the CRD.
@dataclass
class Rule:
    centres: list[float]
    """There is one membership function for the error and one for its change."""
    widths: list[float]
    weight: float
    used: int = 0
    """The last period in which this rule fired most strongly."""


@dataclass
class Period:
    inputs: list[float]
    """The error and its change."""
    positions: list[float]
    output: float = 0
    doubted: bool = False
    """The error rose after this period's move, and the controller has waited once to confirm it."""
    retries: int = 0
    """The number of moves from these positions that were undone."""


@dataclass
class FuzzyState:
    """Everything that the controller must keep across a restart."""

    rules: list[Rule] = field(default_factory=list)
    slopes: list[float] = field(default_factory=list)
    """The estimated derivative of the error by each position."""
    periods: int = 0
    last: Period | None = None
    best: Period | None = None
    """The period with the smallest error since the error left the deadband."""
    fruitless: int = 0
    """The number of periods without gain."""
    resting_error: float | None = None
    """The error when the controller began to hold outside the deadband."""


class FuzzyController:
    def __init__(self, actuators: Sequence[Actuator], state: FuzzyState, config: FuzzyConfig | None = None) -> None:
        self.actuators, self.state, self.config = actuators, state, config or FuzzyConfig()
        if len(state.slopes) != len(actuators):
            state.slopes, state.last, state.best = [-float(actuator.direction) for actuator in actuators], None, None
        if not state.rules:
            self._add_rule([0.5, 0])

    def step(self, error: float, positions: Sequence[float], loads: Sequence[float] = ()) -> list[float]:
        """Returns the next positions. `error` was measured at `positions`, and `loads` has one value for each tier."""
        state, last = self.state, self.state.last
        now = Period([error, error - last.inputs[0] if last else 0], list(positions))
        if last and self.config.learns_direction and self._worsened(last, now) and not last.doubted:
            # A burst of load or the reload itself also raises the error, but only for one period, so wait.
            last.doubted = True
            return now.positions
        state.periods, state.last = state.periods + 1, now
        worse = self._learn(last, now) if last else False
        if (held := self._positions_to_hold(now)) is not None:
            return held
        if worse and last and self.config.learns_direction and last.retries < 2 * len(self.actuators) - 1:
            # Undo the move and try another. The retries are limited, because the load may be what got worse.
            now = state.last = Period([last.inputs[0], now.inputs[1]], last.positions, retries=last.retries + 1)
        self._ensure_rule(now.inputs)
        now.output = self._output(now.inputs)
        shares = [load / max(loads) for load in loads] if any(loads) else None
        moves = [
            now.output * (shares[actuator.tier] if shares else 1) * actuator.scale * direction
            for actuator, direction in zip(self.actuators, self._directions(now, worse), strict=True)
        ]
        return [min(1, max(0, position + move)) for position, move in zip(now.positions, moves, strict=True)]

    def _output(self, inputs: list[float]) -> float:
        return sum(rule.weight * _firing(rule, inputs) for rule in self.state.rules)

    def _positions_to_hold(self, now: Period) -> list[float] | None:
        """The controller holds still inside the deadband, and at its best positions once moving has stopped helping."""
        state, config, error = self.state, self.config, abs(now.inputs[0])
        if error <= config.deadband:
            state.best, state.fruitless, state.resting_error = None, 0, None
            return now.positions
        if not config.learns_direction:
            return None
        state.fruitless += 1
        patience = config.patience + 2 * len(self.actuators)
        if state.fruitless > patience + 1:
            state.resting_error = error if state.resting_error is None else state.resting_error
            if abs(error - state.resting_error) <= config.deadband and state.fruitless <= patience + config.max_hold:
                return now.positions
            state.best, state.resting_error = None, None
        if not state.best or error < abs(state.best.inputs[0]) * (1 - config.deadband):
            state.fruitless = 0
        if not state.best or error < abs(state.best.inputs[0]):
            state.best = now
        return state.best.positions if state.fruitless > patience else None

    def _directions(self, now: Period, worse: bool) -> list[float]:
        state, config = self.state, self.config
        directions = [-math.copysign(1, slope) for slope in state.slopes]
        if not config.learns_direction:
            return directions
        free = [
            index
            for index, (position, direction) in enumerate(zip(now.positions, directions, strict=True))
            if (position < 1 if direction * now.output > 0 else position > 0)
        ]
        # An actuator at the end of its range is reversed if its slope is weak, or if no other actuator can move.
        saturated = [index for index in range(len(directions)) if index not in free]
        reversible = [i for i in saturated if not free or (worse and abs(state.slopes[i]) < config.weak_slope)]
        if reversible:
            free = [chosen := reversible[state.periods % len(reversible)]]
            state.slopes[chosen] *= -1
            directions[chosen] *= -1
        # After a bad move only one actuator moves, so that its effect can be told from the others'.
        moving = [free[state.periods % len(free)]] if worse else free
        return [direction * (index in moving) for index, direction in enumerate(directions)]

    def _ensure_rule(self, inputs: list[float]) -> None:
        """Adds a rule if none covers `inputs`. At the limit, it replaces the least recently used rule."""
        state = self.state
        strongest = max(state.rules, key=lambda rule: _firing(rule, inputs))
        if _firing(strongest, inputs) >= self.config.min_firing:
            strongest.used = state.periods
            return
        if len(state.rules) >= self.config.max_rules:
            state.rules.remove(min(state.rules, key=lambda rule: rule.used))
        self._add_rule(inputs)

    def _add_rule(self, inputs: list[float]) -> None:
        rules, config = self.state.rules, self.config
        rule = Rule(list(inputs), [config.error_width * abs(inputs[0]), config.change_width], 0, self.state.periods)
        for axis, value in enumerate(inputs):
            if similar := next((r for r in rules if _membership(r, axis, value) >= config.reuse_membership), None):
                rule.centres[axis], rule.widths[axis] = similar.centres[axis], similar.widths[axis]
        shortfall = config.gain * inputs[0] - self._output(inputs)
        rule.weight = self._clip_weight(rule, shortfall / _firing(rule, inputs))
        rules.append(rule)

    def _worsened(self, last: Period, now: Period) -> bool:
        moved = bool(last.output) and last.positions != now.positions
        return moved and abs(now.inputs[0]) > max(abs(last.inputs[0]) + self._tolerance(last), self.config.deadband)

    def _tolerance(self, last: Period) -> float:
        """Returns how far the error may rise by chance. It shrinks near 1, where the error has little room to rise."""
        error = min(1, abs(last.inputs[0]))
        return self.config.noise + self.config.deadband * min(error, 3 * (1 - error))

    def _learn(self, last: Period, now: Period) -> bool:
        """Returns whether the last move made the error worse. The rules change only in that case."""
        config, slopes, (error, change) = self.config, self.state.slopes, now.inputs
        moves = [after - before for before, after in zip(last.positions, now.positions, strict=True)]
        if not last.output or not any(moves) or -config.noise < change < self._tolerance(last):
            return False
        if config.learns_direction:
            # Broyden's update makes the smallest change to the slopes that explains the observed change.
            residual = change - sum(slope * move for slope, move in zip(slopes, moves, strict=True))
            squared_norm = sum(move**2 for move in moves)
            slopes[:] = [slope + residual * move / squared_norm for slope, move in zip(slopes, moves, strict=True)]
        if not self._worsened(last, now):
            return False
        response = math.copysign(1, change / last.output) if config.learns_direction else -1
        self._gradient_step(last.inputs, -config.learning_rate * error * response)
        return True

    def _gradient_step(self, inputs: list[float], output_step: float) -> None:
        """Descends half the squared error, by propagating the wanted change of the output back to each rule."""
        config = self.config
        for rule in self.state.rules:
            firing = _firing(rule, inputs)
            for axis, value in enumerate(inputs):
                distance = (value - rule.centres[axis]) / rule.widths[axis]
                # The shift is measured in widths, so that a narrow membership function does not jump far.
                shift = max(-config.max_shift, min(config.max_shift, 2 * output_step * rule.weight * firing * distance))
                rule.centres[axis] += shift * rule.widths[axis]
                rule.widths[axis] *= math.exp(shift * distance)
            rule.widths[0] = min(rule.widths[0], config.error_width * abs(rule.centres[0]))
            rule.weight = self._clip_weight(rule, rule.weight + output_step * firing)

    def _clip_weight(self, rule: Rule, weight: float) -> float:
        """The weight keeps the sign of the rule's error, and noisy periods can neither zero it nor make it huge."""
        nominal, (low, high) = self.config.gain * rule.centres[0], self.config.weight_range
        return nominal * min(max(weight / nominal, low), high)


def _membership(rule: Rule, axis: int, value: float) -> float:
    return math.exp(-(((value - rule.centres[axis]) / rule.widths[axis]) ** 2))


def _firing(rule: Rule, inputs: list[float]) -> float:
    return math.prod(_membership(rule, axis, value) for axis, value in enumerate(inputs))
