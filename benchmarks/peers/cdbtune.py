"""CDBTune's learner (Zhang et al., SIGMOD 2019): DDPG with replay prioritised by TD error.

It has DeepCAT's network sizes, rates, discount and reward, so that only the method differs.
"""

import copy

import numpy as np
import torch
from torch import nn

from sparktune_rl.replay import Batch
from sparktune_rl.td3 import TD3Config

_PRIORITY_POWER, _CORRECTION_POWER = 0.6, 0.4


def _perceptron(inputs, hidden, outputs, *last):
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, outputs), *last
    )


class CDBTune:
    def __init__(self, state_size, action_size, seed):
        torch.manual_seed(seed)
        self._config, self._rng = TD3Config(), np.random.default_rng(seed)
        hidden = self._config.hidden_units
        actor = _perceptron(state_size, hidden, action_size, nn.Sigmoid())
        self._networks = nn.ModuleList([actor, _perceptron(state_size + action_size, hidden, 1)])
        self._targets = copy.deepcopy(self._networks).requires_grad_(False)
        rates = self._config.actor_lr, self._config.critic_lr
        self._optimizers = [
            torch.optim.Adam(network.parameters(), rate, fused=True)
            for network, rate in zip(self._networks, rates, strict=True)
        ]
        self._transitions, self._priorities = [], np.empty(0)

    @torch.no_grad()
    def act(self, state):
        return self._networks[0](torch.as_tensor(state, dtype=torch.float32)).numpy()

    def train(self, transitions, updates):
        self._transitions += transitions
        self._priorities = np.append(self._priorities, [self._priorities.max(initial=1)] * len(transitions))
        columns = [torch.as_tensor(values, dtype=torch.float32) for values in Batch.of(self._transitions)]
        for _ in range(updates):
            probabilities = self._priorities / self._priorities.sum()
            rows = self._rng.choice(len(probabilities), self._config.batch_size, p=probabilities)
            weights = torch.as_tensor((probabilities[rows] / probabilities[rows].min()) ** -_CORRECTION_POWER)
            errors = self._update(*(column[rows] for column in columns), weights)
            self._priorities[rows] = (np.abs(errors) + 1e-3) ** _PRIORITY_POWER

    def _update(self, states, actions, rewards, next_states, weights):
        (actor, critic), (target_actor, target_critic) = self._networks, self._targets
        future = target_critic(torch.cat([next_states, target_actor(next_states)], 1))[:, 0]
        errors = critic(torch.cat([states, actions], 1))[:, 0] - rewards - self._config.discount * future
        self._descend(self._optimizers[1], (weights * errors**2).mean())
        self._descend(self._optimizers[0], -critic(torch.cat([states, actor(states)], 1)).mean())
        with torch.no_grad():
            torch._foreach_lerp_(list(self._targets.parameters()), list(self._networks.parameters()), self._config.tau)
        return errors.detach().numpy()

    @staticmethod
    def _descend(optimizer, loss):
        optimizer.zero_grad()
        loss.backward(inputs=optimizer.param_groups[0]["params"])
        optimizer.step()
