"""Twin delayed deep deterministic policy gradient (TD3), for actions in the unit cube."""

import copy
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from sparktune_rl.perceptrons import Perceptrons
from sparktune_rl.replay import Batch, Vector


@dataclass(frozen=True)
class TD3Config:
    """The defaults are the values that DeepCAT's authors use."""

    hidden_units: int = 128
    discount: float = 0.5
    tau: float = 0.005
    actor_lr: float = 1e-4
    critic_lr: float = 1e-3
    batch_size: int = 100
    policy_delay: int = 2
    target_noise: float = 0.2
    target_noise_clip: float = 0.5


class WeightsError(ValueError):
    """The stored weights are damaged, or they belong to networks of another shape."""


class ActorCritic(nn.Module):
    def __init__(self, state_size: int, action_size: int, hidden: int) -> None:
        super().__init__()
        self.actor = Perceptrons(1, state_size, hidden, hidden, action_size)
        self.critics = Perceptrons(2, state_size + action_size, hidden, hidden, 1)

    def act(self, states: Tensor) -> Tensor:
        return torch.sigmoid(self.actor(states).squeeze(0))

    def q_values(self, states: Tensor, actions: Tensor, first_only: bool = False) -> Tensor:
        """Returns the values as [critic, row]."""
        return torch.squeeze(self.critics(torch.cat([states, actions], dim=-1), first_only), -1)


class TD3:
    def __init__(self, state_size: int, action_size: int, seed: int, config: TD3Config | None = None) -> None:
        self.config = config or TD3Config()
        self.rng = np.random.default_rng(seed)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.networks = ActorCritic(state_size, action_size, self.config.hidden_units)
        self.targets = copy.deepcopy(self.networks).requires_grad_(False)
        self._actor_optimizer = torch.optim.Adam(self.networks.actor.parameters(), self.config.actor_lr, fused=True)
        self._critic_optimizer = torch.optim.Adam(self.networks.critics.parameters(), self.config.critic_lr, fused=True)
        self.updates = 0

    def update(self, batch: Batch) -> None:
        config, networks, targets = self.config, self.networks, self.targets
        states, actions, rewards, next_states = map(_tensor, batch)

        # The target is the smaller of the two target critics' values, at a noisy next action.
        with torch.no_grad():
            noise = _tensor(self.rng.normal(0, config.target_noise, actions.shape))
            noise = noise.clamp(-config.target_noise_clip, config.target_noise_clip)
            next_actions = (targets.act(next_states) + noise).clamp(0, 1)
            target_q = rewards + config.discount * targets.q_values(next_states, next_actions).amin(0)

        critic_loss = (networks.q_values(states, actions) - target_q).square().mean(1).sum()
        self._critic_optimizer.zero_grad()
        critic_loss.backward()
        self._critic_optimizer.step()

        # The actor and the target networks are updated less often than the critics.
        self.updates += 1
        if self.updates % config.policy_delay == 0:
            actor_loss = -networks.q_values(states, networks.act(states), first_only=True).mean()
            self._actor_optimizer.zero_grad()
            actor_loss.backward(inputs=list(networks.actor.parameters()))
            self._actor_optimizer.step()
            for target, parameter in zip(targets.parameters(), networks.parameters(), strict=True):
                target.lerp_(parameter.detach(), config.tau)

    @torch.no_grad()
    def act(self, state: Vector) -> Vector:
        return self.networks.act(_tensor(state)[None])[0].double().numpy()

    @torch.no_grad()
    def min_q(self, state: Vector, actions: Vector) -> Vector:
        """Returns the smaller of the two critics' values for each row of `actions`."""
        states = _tensor(state).expand(len(actions), -1)
        return self.networks.q_values(states, _tensor(actions)).amin(0).double().numpy()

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


def _tensor(values: Vector) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))
