"""A self-constructing neural fuzzy controller, in the six layers of its paper. It needs no torch.

The error is a share of the target, and is positive when service is too poor. A parameter's position is in [0, 1].
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Knob:
    """One parameter."""

    tier: int = 0
    scale: float = 1
    relief: int = 1
    """The direction that is expected to lower the error."""


@dataclass(frozen=True)
class FuzzyConfig:
    rest: float = 0.1
    gain: float = 0.5
    """A new rule's output for each unit of error."""
    most_rules: int = 25
    least_firing: float = 0.85
    similar: float = 0.95
    """A membership that gives an input at least this is used again."""
    learning_rate: float = 0.3
    noise: float = 0.02
    """The least change of error that teaches anything. A rise must be larger, by `rest` of the error."""
    patience: int = 4
    """Moves that lower the error by less than `rest` of itself, before it rests short of the target.

    Each parameter adds two.
    """
    learns_direction: bool = True
    """False where every `relief` is certain. A worse error then means that the load grew."""


@dataclass
class Rule:
    centres: list[float]
    """Of the memberships of the error and of its change."""
    widths: list[float]
    weight: float
    used: int = 0
    """The last period in which it led."""


@dataclass
class Period:
    inputs: list[float]
    positions: list[float]
    output: float = 0
    doubted: bool = False
    retries: int = 0


@dataclass
class FuzzyState:
    """All that must be kept across a restart."""

    rules: list[Rule] = field(default_factory=list)
    slopes: list[float] = field(default_factory=list)
    """How the error answers each parameter."""
    periods: int = 0
    last: Period | None = None
    best: Period | None = None
    """Since the error last left its resting band."""
    fruitless: int = 0
    resting_error: float | None = None


_CHANGE_WIDTH = 0.5
_WIDTH_SHARE = 0.6
"""Of a rule's own error, so that it has faded out where the error changes sign."""
_WEIGHT_RANGE = (0.3, 3)
_WEAK_SLOPE = 0.2
_LONGEST_REST = 30
"""Periods after which a rest short of the target is questioned."""


class FuzzyController:
    def __init__(self, knobs: Sequence[Knob], state: FuzzyState, config: FuzzyConfig | None = None) -> None:
        self.knobs, self.state, self.config = knobs, state, config or FuzzyConfig()
        if len(state.slopes) != len(knobs):
            state.slopes, state.last, state.best = [-float(knob.relief) for knob in knobs], None, None
        if not state.rules:
            self._add_rule([0.5, 0])

    def step(self, error: float, positions: Sequence[float], loads: Sequence[float] = ()) -> list[float]:
        """The next positions. `positions` are those that gave `error`, and `loads` are each tier's."""
        state, last = self.state, self.state.last
        now = Period([error, error - last.inputs[0] if last else 0], list(positions))
        if last and self.config.learns_direction and self._worsened(last, now) and not last.doubted:
            # A burst, or the upset of the change itself, looks the same and has passed by the next period.
            last.doubted = True
            return now.positions
        state.periods, state.last = state.periods + 1, now
        worse = self._learn(last, now) if last else False
        if (resting := self._resting_positions(now)) is not None:
            return resting
        if worse and last and self.config.learns_direction and last.retries < 2 * len(self.knobs) - 1:
            # The move is taken back, and another made from there. Not for ever: it may be the load that got worse.
            now = state.last = Period([last.inputs[0], now.inputs[1]], last.positions, retries=last.retries + 1)
        self._construct(now.inputs)
        now.output = sum(rule.weight * _firing(rule, now.inputs) for rule in state.rules)
        shares = [load / max(loads) for load in loads] if any(loads) else None
        moves = [
            now.output * (shares[knob.tier] if shares else 1) * knob.scale * direction
            for knob, direction in zip(self.knobs, self._directions(now, worse), strict=True)
        ]
        return [min(1, max(0, position + move)) for position, move in zip(now.positions, moves, strict=True)]

    def _resting_positions(self, now: Period) -> list[float] | None:
        """It rests within the threshold, and at the best positions seen once moving has stopped helping."""
        state, config, error = self.state, self.config, abs(now.inputs[0])
        if error <= config.rest:
            state.best, state.fruitless, state.resting_error = None, 0, None
            return now.positions
        if not config.learns_direction:
            return None
        state.fruitless += 1
        patience = config.patience + 2 * len(self.knobs)
        if state.fruitless > patience + 1:
            state.resting_error = error if state.resting_error is None else state.resting_error
            if abs(error - state.resting_error) <= config.rest and state.fruitless <= patience + _LONGEST_REST:
                return now.positions
            state.best, state.resting_error = None, None
        if not state.best or error < abs(state.best.inputs[0]) * (1 - config.rest):
            state.fruitless = 0
        if not state.best or error < abs(state.best.inputs[0]):
            state.best = now
        return state.best.positions if state.fruitless > patience else None

    def _directions(self, now: Period, worse: bool) -> list[float]:
        state = self.state
        directions = [-math.copysign(1, slope) for slope in state.slopes]
        if not self.config.learns_direction:
            return directions
        free = [
            place
            for place, (position, direction) in enumerate(zip(now.positions, directions, strict=True))
            if (position < 1 if direction * now.output > 0 else position > 0)
        ]
        # One that stands at an end for no strong reason is tried the other way. So is any, if all stand there.
        stuck = [place for place in range(len(directions)) if place not in free]
        doubted = [place for place in stuck if not free or (worse and abs(state.slopes[place]) < _WEAK_SLOPE)]
        if doubted:
            free = [turned := doubted[state.periods % len(doubted)]]
            state.slopes[turned] *= -1
            directions[turned] *= -1
        # Parameters that always move together can never be told apart.
        moving = [free[state.periods % len(free)]] if worse else free
        return [direction * (place in moving) for place, direction in enumerate(directions)]

    def _construct(self, inputs: list[float]) -> None:
        state = self.state
        leader = max(state.rules, key=lambda rule: _firing(rule, inputs))
        if _firing(leader, inputs) >= self.config.least_firing:
            leader.used = state.periods
            return
        if len(state.rules) >= self.config.most_rules:
            state.rules.remove(min(state.rules, key=lambda rule: rule.used))
        self._add_rule(inputs)

    def _add_rule(self, inputs: list[float]) -> None:
        rules = self.state.rules
        rule = Rule(list(inputs), [_WIDTH_SHARE * abs(inputs[0]), _CHANGE_WIDTH], 0, self.state.periods)
        for axis, value in enumerate(inputs):
            if like := next((r for r in rules if _membership(r, axis, value) >= self.config.similar), None):
                rule.centres[axis], rule.widths[axis] = like.centres[axis], like.widths[axis]
        lacking = self.config.gain * inputs[0] - sum(other.weight * _firing(other, inputs) for other in rules)
        rule.weight = self._bounded(rule, lacking / _firing(rule, inputs))
        rules.append(rule)

    def _worsened(self, last: Period, now: Period) -> bool:
        moved = bool(last.output) and last.positions != now.positions
        return moved and abs(now.inputs[0]) > max(abs(last.inputs[0]) + self._noise(last), self.config.rest)

    def _noise(self, last: Period) -> float:
        """Near an error of 1 there is little room to get worse, and a small rise must count."""
        error = min(1, abs(last.inputs[0]))
        return self.config.noise + self.config.rest * min(error, 3 * (1 - error))

    def _learn(self, last: Period, now: Period) -> bool:
        """Says whether the last move made things worse. Only then do the rules change."""
        config, (error, change) = self.config, now.inputs
        moves = [after - before for before, after in zip(last.positions, now.positions, strict=True)]
        if not last.output or not any(moves) or -config.noise < change < self._noise(last):
            return False
        if config.learns_direction:
            self._learn_slopes(moves, change)
        if not self._worsened(last, now):
            return False
        response = math.copysign(1, change / last.output) if config.learns_direction else -1
        self._descend(last.inputs, -config.learning_rate * error * response)
        return True

    def _learn_slopes(self, moves: list[float], change: float) -> None:
        """Broyden's update: the least change of the slopes that explains what was just seen."""
        slopes = self.state.slopes
        surprise = change - sum(slope * move for slope, move in zip(slopes, moves, strict=True))
        length = sum(move**2 for move in moves)
        slopes[:] = [slope + surprise * move / length for slope, move in zip(slopes, moves, strict=True)]

    def _descend(self, inputs: list[float], push: float) -> None:
        """One step down half the squared error. `push` is that step for the output of layer 4."""
        for rule in self.state.rules:
            firing = _firing(rule, inputs)
            for axis, value in enumerate(inputs):
                width = rule.widths[axis]
                distance = (value - rule.centres[axis]) / width
                # In units of the width, so that a narrow membership is not thrown far.
                pull = max(-0.1, min(0.1, 2 * push * rule.weight * firing * distance))
                rule.centres[axis] += pull * width
                rule.widths[axis] *= math.exp(pull * distance)
            rule.widths[0] = min(rule.widths[0], _WIDTH_SHARE * abs(rule.centres[0]))
            rule.weight = self._bounded(rule, rule.weight + push * firing)

    def _bounded(self, rule: Rule, weight: float) -> float:
        """A rule keeps the sign of its error, and a run of bad luck neither silences it nor makes it wild."""
        usual = self.config.gain * rule.centres[0]
        return usual * min(max(weight / usual, _WEIGHT_RANGE[0]), _WEIGHT_RANGE[1])


def _membership(rule: Rule, axis: int, value: float) -> float:
    return math.exp(-(((value - rule.centres[axis]) / rule.widths[axis]) ** 2))


def _firing(rule: Rule, inputs: list[float]) -> float:
    return math.prod(_membership(rule, axis, value) for axis, value in enumerate(inputs))
