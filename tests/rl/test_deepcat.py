import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch

from sparktune_rl import deepcat, twin_q
from sparktune_rl.deepcat import DeepCAT
from sparktune_rl.replay import RewardDrivenReplay, Transition
from sparktune_rl.td3 import TD3, TD3Config, WeightsError

torch.set_num_threads(1)
FIXTURES = Path(__file__).with_name("fixtures")
STATES = np.array([[0.0], [1.0]])
OPTIMA = np.array([[0.2, 0.8, 0.3], [0.8, 0.2, 0.7]])


def true_reward(state, action):
    return 0.4 - 2 * float(np.sum((action - OPTIMA[int(state[0])]) ** 2))


def random_runs(count, seed):
    rng = np.random.default_rng(seed)
    drawn = [(STATES[rng.integers(2)], rng.random(3)) for _ in range(count)]
    return [Transition(state, action, true_reward(state, action), state) for state, action in drawn]


def trained(seed, updates):
    agent = DeepCAT(1, 3, seed)
    agent.train(random_runs(400, seed), updates)
    return agent


@pytest.mark.parametrize("seed", [0, 1])
def test_it_learns_the_optimum_of_each_state_and_beats_five_random_steps(seed):
    agent, rng = trained(seed, 1200), np.random.default_rng(seed)
    for state in STATES:
        best_of_five = np.mean([max(true_reward(state, action) for action in rng.random((5, 3))) for _ in range(200)])
        assert true_reward(state, agent.recommend(state, rng)) > max(best_of_five, 0.3)


def test_the_same_seed_gives_the_same_weights():
    assert trained(3, 20).td3.weights() == trained(3, 20).td3.weights() != trained(4, 20).td3.weights()


def test_fine_tuning_lowers_the_value_of_an_action_that_failed():
    agent, state = trained(0, 200), STATES[0]
    action = np.array([1.0, 0.5, 0.0])
    before = agent.td3.min_q(state, action[None])
    for _ in range(5):
        agent.fine_tune(Transition(state, action, deepcat.reward(None), state))
    assert agent.td3.min_q(state, action[None]) < before - 0.2


def test_the_actor_and_the_targets_move_only_every_second_update():
    agent = DeepCAT(1, 3, 0)
    start = agent.td3.act(STATES[0]), agent.td3.targets.critics.weights[0].clone()
    agent.train(random_runs(10, 0), 1)
    assert (agent.td3.act(STATES[0]) == start[0]).all() and agent.td3.targets.critics.weights[0].equal(start[1])
    agent.train([], 1)
    assert (agent.td3.act(STATES[0]) != start[0]).any() and not agent.td3.targets.critics.weights[0].equal(start[1])


def test_a_deep_copy_trains_exactly_as_the_original_and_shares_nothing_with_it():
    original = trained(0, 11)
    before, duplicate, transition = original.td3.weights(), copy.deepcopy(original), random_runs(1, 5)[0]
    duplicate.fine_tune(transition)
    assert original.td3.weights() == before != duplicate.td3.weights()
    original.fine_tune(transition)
    assert original.td3.weights() == duplicate.td3.weights()
    assert (original.td3.act(STATES[1]) == duplicate.td3.act(STATES[1])).all()


def test_weights_stored_by_commit_3409e9c_give_the_same_actions_and_values():
    recorded = json.loads((FIXTURES / "td3-3409e9c.json").read_text())
    td3 = TD3(3, 2, seed=9, config=TD3Config(hidden_units=8))
    td3.load((FIXTURES / "td3-3409e9c.safetensors").read_bytes())
    states, actions = np.array(recorded["states"]), np.array(recorded["actions"])
    np.testing.assert_allclose([td3.act(state) for state in states], actions, atol=1e-6)
    np.testing.assert_allclose([td3.min_q(state, actions) for state in states], recorded["values"], atol=1e-6)


def test_weights_round_trip_and_foreign_ones_are_refused():
    source, loaded = trained(0, 10).td3, TD3(1, 3, seed=9)
    loaded.load(source.weights())
    assert (loaded.act(STATES[1]) == source.act(STATES[1])).all()
    for weights in (b"not weights", TD3(1, 4, seed=0).weights()):
        with pytest.raises(WeightsError):
            loaded.load(weights)


@pytest.mark.parametrize(("high", "low", "share"), [(1, 99, 60), (50, 1, 60), (0, 5, 0), (5, 0, 100)])
def test_replay_fills_a_set_share_of_each_batch_from_the_high_pool(high, low, share):
    replay = RewardDrivenReplay(threshold=0.16, high_share=0.6)
    for reward in [0.16] * high + [0.15] * low:
        replay.add(Transition(STATES[0], OPTIMA[0], reward, STATES[0]))
    assert (replay.sample(100, np.random.default_rng(0)).rewards >= 0.16).sum() == share


@pytest.mark.parametrize(("ratio", "reward"), [(1 / 1.2, 0), (0.5, 0.4), (1, -0.2), (50, -3), (None, -3)])
def test_reward_is_the_papers_and_a_failure_is_finite(ratio, reward):
    assert deepcat.reward(ratio) == pytest.approx(reward)


def optimize(action, min_q):
    return twin_q.optimize(np.array(action), min_q, np.random.default_rng(0), twin_q.TwinQConfig())


def test_twin_q_keeps_a_good_action_and_improves_a_poor_one_no_further_than_needed():
    assert optimize([0.4, 0.5], lambda actions: actions[:, 0]).tolist() == [0.4, 0.5]
    assert 0.3 <= optimize([0.0, 0.5], lambda actions: actions[:, 0])[0] < 0.7


def test_twin_q_falls_back_on_the_best_seen_when_nothing_passes():
    assert optimize([0.1, 0.5], lambda actions: actions[:, 0] - 5)[0] == 1
