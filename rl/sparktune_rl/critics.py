"""Twin critics that learn from many earlier tunings at once. Each tuning is called a source.

They are TD3's critics with no discount, because one run's settings do not affect the next run's state.
All sources share the hidden layers. A source's output layer is the sum of a common part, a part for its family of jobs
and a part of its own. The last two are penalised, so a source differs from the rest only as far as its runs show.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from sparktune_rl.perceptrons import Perceptrons
from sparktune_rl.replay import Mask, Rows, StratifiedSampler, Vector


@dataclass(frozen=True)
class CriticsConfig:
    hidden_units: int = 48
    head_units: int = 16
    batch_size: int = 128
    updates: int = 500
    learning_rate: float = 0.01  # It falls linearly to zero over the second half of the updates.
    weight_decay: float = 0.05
    huber_beta: float = 0.5  # The loss grows only linearly for an error larger than this.
    failure_weight: float = 0.5  # The weight of the failure classifier's loss, relative to the value loss.
    failure_pseudocount: float = 0.2  # It keeps a source's initial failure rate above zero.
    group_lasso: float = 0.2  # This penalty removes inputs that explain nothing.
    source_penalty: float = 1.0  # This L2 penalty pulls a source towards its family.
    family_penalty: float = 0.3  # This one, relative to the former, pulls a family towards the common part.
    high_quantile: float = 0.75  # Runs with a reward above this quantile form the high-reward pool.
    high_share: float = 0.6  # That pool fills this share of each batch.


@dataclass(frozen=True)
class Experience:
    actions: Vector
    rewards: Vector  # Their standard deviation is about 1 within each source. A failed run's reward is ignored.
    failed: Mask
    sources: Rows  # The source of each run.
    families: Rows  # The family of each source.


class _Network(nn.Module):
    def __init__(self, inputs: int, families: Rows, config: CriticsConfig) -> None:
        super().__init__()
        units = config.head_units
        self.twins = Perceptrons(2, inputs, config.hidden_units, config.hidden_units, units)
        self.families = torch.as_tensor(families)
        # The axes are [twin, source or family, unit, output]. The two outputs are the value and the logit of failure.
        self.common = nn.Parameter(torch.randn(2, 1, units, 2) / units**0.5)
        self.by_family = nn.Parameter(torch.zeros(2, int(families.max()) + 1, units, 2))
        self.by_source = nn.Parameter(torch.zeros(2, len(families), units, 2))
        self.biases = nn.Parameter(torch.zeros(2, len(families), 2))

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
    def predict(self, actions: Vector) -> tuple[Vector, Vector]:
        """Returns the values as [twin, source, action], and the probabilities of failure as [source, action]."""
        network = self._network
        units = network.twins(torch.as_tensor(actions, dtype=torch.float32))
        outputs = torch.einsum("tau,tsuk->tsak", units, network.heads()) + network.biases[:, :, None]
        return outputs[..., 0].double().numpy(), outputs[..., 1].sigmoid().mean(0).double().numpy()

    def _train(self, experience: Experience, rng: np.random.Generator, config: CriticsConfig) -> None:
        network, count = self._network, len(experience.rewards)
        actions, rewards, failed = (
            torch.as_tensor(values, dtype=torch.float32)
            for values in (experience.actions, experience.rewards, experience.failed)
        )
        sources = torch.as_tensor(experience.sources)
        # No run of a well-tuned job reaches DeepCAT's fixed reward threshold, so a quantile splits the pools.
        ranked = np.where(experience.failed, experience.rewards.min(), experience.rewards)
        sampler = StratifiedSampler(ranked > np.quantile(ranked, config.high_quantile), config.high_share)
        failures = np.bincount(experience.sources, experience.failed) + config.failure_pseudocount
        with torch.no_grad():
            network.biases[..., 1] = torch.as_tensor(failures / (np.bincount(experience.sources) + 1)).logit()
        optimizer = torch.optim.AdamW(network.parameters(), weight_decay=config.weight_decay, fused=True)
        for update in range(config.updates):
            optimizer.param_groups[0]["lr"] = config.learning_rate * min(1, 2 * (1 - update / config.updates))
            # Each twin samples its own batch, so that the twins disagree where the data is thin.
            rows = torch.as_tensor(np.stack([sampler.sample(config.batch_size, rng) for _ in range(2)]))
            twin, source = torch.arange(2)[:, None], sources[rows]
            units = network.twins(actions[rows])
            outputs = (units[..., None] * network.heads()[twin, source]).sum(2) + network.biases[twin, source]
            values, logits = outputs.unbind(-1)
            errors = smooth_l1_loss(values, rewards[rows], reduction="none", beta=config.huber_beta)
            value_loss = (errors * (1 - failed[rows])).mean()
            loss = value_loss + config.failure_weight * binary_cross_entropy_with_logits(logits, failed[rows])
            ridge = network.by_source.square().sum() + config.family_penalty * network.by_family.square().sum()
            lasso = network.twins.weights[0].norm(dim=2).sum()
            optimizer.zero_grad()
            (loss + config.source_penalty * ridge / count + config.group_lasso * lasso / count**0.5).backward()
            optimizer.step()
