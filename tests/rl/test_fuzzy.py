import copy
import math
import random

import pytest
from pydantic import TypeAdapter

from sparktune_rl.fuzzy import Actuator, FuzzyConfig, FuzzyController, FuzzyState
from sparktune_rl.throughput import Bounds


def drive(controller, plant, positions, periods):
    trace = [positions]
    for _ in range(periods):
        trace.append(controller.step(plant(trace[-1]), trace[-1]))
    return trace


def hill(*peak, floor=0):
    """Returns the error of a server whose throughput is highest at `peak`."""
    return lambda at: 1 - (1 - floor) * math.exp(-((math.dist(at, peak) / 0.35) ** 2))


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(("start", "peak"), [([0.1], [0.6]), ([0.9], [0.4])])
def test_it_finds_the_peak_from_either_initial_direction_and_holds_there(direction, start, peak):
    plant = hill(*peak)
    trace = drive(FuzzyController([Actuator(direction=direction)] * len(start), FuzzyState()), plant, start, 30)
    assert plant(trace[-1]) <= 0.1 and trace[-5] == trace[-1]


def test_with_two_parameters_it_mostly_finds_the_peak_and_never_ends_worse_than_it_began():
    rng, errors = random.Random(0), []
    for _ in range(100):
        peak, angle = (rng.uniform(0.3, 0.7), rng.uniform(0.3, 0.7)), rng.uniform(0, math.tau)
        plant, start = hill(*peak), [peak[0] + 0.3 * math.cos(angle), peak[1] + 0.3 * math.sin(angle)]
        errors.append(plant(drive(FuzzyController([Actuator()] * 2, FuzzyState()), plant, start, 40)[-1]))
        assert errors[-1] <= plant(start)
    assert sum(error <= 0.1 for error in errors) >= 60


def test_with_an_unreachable_target_it_holds_the_best_position_until_the_load_changes():
    controller = FuzzyController([Actuator()], FuzzyState())
    trace = drive(controller, hill(0.6, floor=0.3), [0.1], 25)
    assert abs(trace[-1][0] - 0.6) < 0.12 and trace[-5] == trace[-1]
    assert hill(0.25)(drive(controller, hill(0.25), trace[-1], 15)[-1]) <= 0.1


def test_one_bad_period_after_a_move_does_not_reverse_the_direction():
    controller = FuzzyController([Actuator()], FuzzyState())
    moved = controller.step(0.6, [0.2])
    assert controller.step(0.9, moved) == moved < controller.step(0.4, moved)


def test_it_holds_still_inside_the_deadband():
    controller = FuzzyController([Actuator()], FuzzyState())
    assert controller.step(0.1, [0.5]) == controller.step(-0.09, [0.5]) == [0.5] != controller.step(0.11, [0.5])


def test_tiers_move_by_their_load_and_parameters_by_their_scale():
    actuators = [Actuator(0), Actuator(1), Actuator(1, scale=0.5, direction=-1)]
    moves = [at - 0.5 for at in FuzzyController(actuators, FuzzyState()).step(0.4, [0.5] * 3, loads=[1, 4])]
    assert moves == pytest.approx([moves[1] / 4, moves[1], -moves[1] / 2]) and moves[1] > 0


def test_rules_learn_only_from_a_move_that_made_things_worse():
    def first_rule_after(error):
        controller = FuzzyController([Actuator()], FuzzyState())
        positions = controller.step(0.45, [0.2])
        before = copy.deepcopy(controller.state.rules[0])
        for _ in range(1 + (error > 0.45)):
            controller.step(error, positions)
        return before, controller.state.rules[0]

    before, after = first_rule_after(0.3)
    assert (after.weight, after.centres, after.widths) == (before.weight, before.centres, before.widths)
    before, after = first_rule_after(0.7)
    assert after.weight < before.weight and after.centres != before.centres and after.widths != before.widths


def test_rules_grow_from_one_to_their_bound_and_a_restart_changes_nothing():
    config, adapter, rng = FuzzyConfig(max_rules=6), TypeAdapter(FuzzyState), random.Random(0)
    controller, positions, counts = FuzzyController([Actuator()] * 2, FuzzyState(), config), [0.5, 0.5], []
    assert len(controller.state.rules) == 1
    for _ in range(500):
        restarted = FuzzyController(
            [Actuator()] * 2, adapter.validate_json(adapter.dump_json(controller.state)), config
        )
        error = rng.uniform(-1, 1)
        assert restarted.step(error, positions) == (positions := controller.step(error, positions))
        assert all(0 <= position <= 1 for position in positions)
        counts.append(len(controller.state.rules))
    assert max(counts) == 6


def test_effective_throughput_decays_between_the_bounds():
    exponential, linear, logarithmic = (Bounds(1, 3, decay) for decay in ("exponential", "linear", "logarithmic"))
    for bounds in (exponential, linear, logarithmic):
        assert [bounds.utility(seconds) for seconds in (0.2, 1, 1.0001, 2.9999, 3, 9)] == pytest.approx(
            [1, 1, 1, 0, 0, 0], abs=1e-3
        )
    assert exponential.utility(2) < linear.utility(2) == 0.5 < logarithmic.utility(2)
    throughput = linear.throughput({1: 50, 2: 70, 4: 90, math.inf: 100})
    assert (throughput.absolute, throughput.relative) == pytest.approx((50 + 15 + 2.5, 0.675))
    assert linear.throughput({math.inf: 0}).relative == 0
