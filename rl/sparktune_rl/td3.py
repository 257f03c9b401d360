"""Twin delayed deep deterministic policy gradient (TD3), for actions in the unit cube."""

import copy
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from sparktune_rl.perceptrons import Adam, Perceptrons
from sparktune_rl.replay import Batch, Vector


@dataclass(frozen=True)
class TD3Config:
    """The defaults are those of DeepCAT's authors."""

    hidden_units: int = 128
    discount: float = 0.5
    tau: float = 0.005
    actor_rate: float = 1e-4
    critic_rate: float = 1e-3
    batch_size: int = 100
    policy_delay: int = 2
    target_noise: float = 0.2
    target_noise_clip: float = 0.5


class WeightsError(ValueError):
    """Stored weights are damaged, or belong to networks of another shape."""


def _tensor(values: Vector) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))


class Networks(nn.Module):
    def __init__(self, state_size: int, action_size: int, hidden: int) -> None:
        super().__init__()
        self.actor = Perceptrons(1, state_size, hidden, hidden, action_size)
        self.critics = Perceptrons(2, state_size + action_size, hidden, hidden, 1)

    def act(self, states: Tensor) -> Tensor:
        return torch.sigmoid(self.actor(states)[0])

    def smaller_value(self, states: Tensor, actions: Tensor) -> Tensor:
        values: Tensor = self.critics(torch.cat([states, actions], dim=-1))
        return values.amin(0)[:, 0]


class TD3:
    def __init__(self, state_size: int, action_size: int, seed: int, config: TD3Config | None = None) -> None:
        self.config = config or TD3Config()
        self.rng = np.random.default_rng(seed)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.networks = Networks(state_size, action_size, self.config.hidden_units)
        self.targets = copy.deepcopy(self.networks).requires_grad_(False)
        self._actor_optimizer = Adam(self.networks.actor, self.config.actor_rate)
        self._critic_optimizer = Adam(self.networks.critics, self.config.critic_rate)
        self._slow: list[Tensor] = list(self.targets.parameters())
        self._fast: list[Tensor] = list(self.networks.parameters())
        self.updates = 0

    @torch.no_grad()
    def act(self, state: Vector) -> Vector:
        return self.networks.act(_tensor(state)[None])[0].double().numpy()

    @torch.no_grad()
    def smaller_q(self, state: Vector, actions: Vector) -> Vector:
        """The smaller critic value of each row of `actions`."""
        states = _tensor(state).expand(len(actions), -1)
        return self.networks.smaller_value(states, _tensor(actions)).double().numpy()

    @torch.inference_mode()
    def update(self, batch: Batch) -> None:
        states, critics = _tensor(batch.states), self.networks.critics
        trace = critics.trace(torch.cat([states, _tensor(batch.actions)], dim=-1))
        # Each critic's loss is its mean squared error.
        critics.set_gradients(trace, (trace[-1] - self._target_values(batch)[:, None]) * (2 / len(states)))
        self._critic_optimizer.step()
        self.updates += 1
        if self.updates % self.config.policy_delay == 0:
            self._improve_actor(states)
            torch._foreach_lerp_(self._slow, self._fast, self.config.tau)

    def weights(self) -> bytes:
        return safetensors.torch.save(self.networks.state_dict())

    def load(self, weights: bytes) -> None:
        try:
            tensors = safetensors.torch.load(weights)
        except safetensors.SafetensorError as error:
            raise WeightsError(str(error)) from error
        shapes = {name: tensor.shape for name, tensor in self.networks.state_dict().items()}
        if {name: tensor.shape for name, tensor in tensors.items()} != shapes:
            raise WeightsError("the weights belong to networks of another shape")
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise WeightsError("the weights are not finite")
        self.networks.load_state_dict(tensors)
        self.targets.load_state_dict(tensors)

    def _target_values(self, batch: Batch) -> Tensor:
        clip = self.config.target_noise_clip
        noise = self.rng.normal(0, self.config.target_noise, batch.actions.shape).clip(-clip, clip)
        next_states = _tensor(batch.next_states)
        next_actions = (self.targets.act(next_states) + _tensor(noise)).clamp(0, 1)
        future = self.targets.smaller_value(next_states, next_actions)
        return _tensor(batch.rewards) + self.config.discount * future

    def _improve_actor(self, states: Tensor) -> None:
        """Its loss is minus the first critic's mean value."""
        actor, critics = self.networks.actor, self.networks.critics
        acting = actor.trace(states)
        actions = acting[-1].sigmoid()
        judging = critics.trace(torch.cat([states, actions[0]], dim=-1), first_only=True)
        slopes = critics.input_slopes(judging, torch.full_like(judging[-1], -1 / len(states)))
        actor.set_gradients(acting, slopes[..., states.shape[1] :] * actions * (1 - actions))
        self._actor_optimizer.step()
