"""Twin critics that carry the experience of many earlier tunings, each kept apart as a source.

They are TD3's critics with no discount, since one run's settings do not decide the next run's state.
The sources share the hidden layers. Each has its own last layer, which departs from its family's and
from the common one only as far as its runs demand.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sparktune_rl.perceptrons import Perceptrons
from sparktune_rl.replay import Mask, Pools, Rows, Vector


@dataclass(frozen=True)
class CriticsConfig:
    hidden_units: int = 48
    head_units: int = 16
    batch_size: int = 128
    updates: int = 500
    rate: float = 0.01
    weight_decay: float = 0.05
    sparsity: float = 2.0
    """How hard an input that explains nothing is pushed out."""
    pooling: float = 1.0
    """How hard a source is held to its family, and a family to all."""
    high_quantile: float = 0.75
    high_share: float = 0.6


@dataclass(frozen=True)
class Experience:
    actions: Vector
    rewards: Vector
    """Of about unit spread within each source. That of a failed run is not used."""
    failed: Mask
    sources: Rows
    """Of each run."""
    families: Rows
    """Of each source."""


class _Network(nn.Module):
    def __init__(self, inputs: int, families: Rows, config: CriticsConfig) -> None:
        super().__init__()
        units = config.head_units
        self.twins = Perceptrons(2, inputs, config.hidden_units, config.hidden_units, units)
        self.families = torch.as_tensor(families)
        # [twin, source or family, unit, value or risk]
        self.common = nn.Parameter(torch.randn(2, 1, units, 2) / units**0.5)
        self.by_family = nn.Parameter(torch.zeros(2, int(families.max()) + 1, units, 2))
        self.by_source = nn.Parameter(torch.zeros(2, len(families), units, 2))
        self.levels = nn.Parameter(torch.zeros(2, len(families), 2))

    def heads(self) -> Tensor:
        return self.common + self.by_family[:, self.families] + self.by_source


class SourceCritics:
    def __init__(self, experience: Experience, seed: int, config: CriticsConfig | None = None) -> None:
        config = config or CriticsConfig()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._network = _Network(experience.actions.shape[1], experience.families, config)
        self._train(experience, np.random.default_rng(seed), config)

    @torch.no_grad()
    def judge(self, actions: Vector) -> tuple[Vector, Vector]:
        """Values as [twin, source, action], and the chances of failure as [source, action]."""
        network = self._network
        units = network.twins(torch.as_tensor(actions, dtype=torch.float32))
        outputs = torch.einsum("tau,tsuk->tsak", units, network.heads()) + network.levels[:, :, None]
        return outputs[..., 0].double().numpy(), outputs[..., 1].sigmoid().mean(0).double().numpy()

    def _train(self, experience: Experience, rng: np.random.Generator, config: CriticsConfig) -> None:
        network, count = self._network, len(experience.rewards)
        actions, rewards, failed = (
            torch.as_tensor(values, dtype=torch.float32)
            for values in (experience.actions, experience.rewards, experience.failed)
        )
        sources = torch.as_tensor(experience.sources)
        # On a job that is already well tuned no run reaches the paper's threshold, so it is a quantile.
        ranked = np.where(experience.failed, experience.rewards.min(), experience.rewards)
        pools = Pools(ranked > np.quantile(ranked, config.high_quantile), config.high_share)
        rates = np.bincount(experience.sources, experience.failed) + 0.2
        with torch.no_grad():
            network.levels[..., 1] = torch.as_tensor(rates / (np.bincount(experience.sources) + 1)).logit()
        optimizer = torch.optim.AdamW(network.parameters(), weight_decay=config.weight_decay, fused=True)
        for update in range(config.updates):
            optimizer.param_groups[0]["lr"] = config.rate * min(1, 2 * (1 - update / config.updates))
            # Each twin draws its own batch, so that they disagree where the runs leave room.
            rows = torch.as_tensor(np.stack([pools.draw(config.batch_size, rng) for _ in range(2)]))
            twin, source = torch.arange(2)[:, None], sources[rows]
            units = network.twins(actions[rows])
            value, risk = (
                (units[..., None] * network.heads()[twin, source]).sum(2) + network.levels[twin, source]
            ).unbind(-1)
            errors = nn.functional.smooth_l1_loss(value, rewards[rows], reduction="none", beta=0.5) * (1 - failed[rows])
            fit = errors.mean() + 0.5 * nn.functional.binary_cross_entropy_with_logits(risk, failed[rows])
            departures = network.by_source.square().sum() + 0.3 * network.by_family.square().sum()
            reach = network.twins.weights[0].norm(dim=2).sum()
            optimizer.zero_grad()
            (fit + config.pooling * departures / count + 0.1 * config.sparsity * reach / count**0.5).backward()
            optimizer.step()
