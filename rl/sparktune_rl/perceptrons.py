"""Several multilayer perceptrons of one shape, such as TD3's twin critics, evaluated in one batched pass."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

# Networks this small gain nothing from threads, and trials may be running on the other cores.
torch.set_num_threads(1)


class Perceptrons(nn.Module):
    def __init__(self, count: int, *sizes: int) -> None:
        super().__init__()
        # Stored models hold tensors with these names and shapes.
        self.weights = nn.ParameterList(_uniform(inputs, count, inputs, outputs) for inputs, outputs in pairwise(sizes))
        self.biases = nn.ParameterList(_uniform(inputs, count, 1, outputs) for inputs, outputs in pairwise(sizes))
        # Indexing a ParameterList takes longer than evaluating a layer, so `forward` reads a plain list.
        self._layers: list[tuple[Tensor, Tensor]] = list(zip(self.weights, self.biases, strict=True))

    def forward(self, inputs: Tensor, first_only: bool = False) -> Tensor:
        """Maps [row, input] or [network, row, input] to [network, row, output]."""
        layers = [(weight[:1], bias[:1]) for weight, bias in self._layers] if first_only else self._layers
        for weight, bias in layers[:-1]:
            inputs = _matmul(inputs, weight).add_(bias).relu_()
        weight, bias = layers[-1]
        return _matmul(inputs, weight).add_(bias)


def _matmul(inputs: Tensor, weight: Tensor) -> Tensor:
    """On a layer with one input or one output, elementwise arithmetic is several times faster than BLAS."""
    if weight.shape[1] == 1:
        return inputs * weight
    if weight.shape[2] == 1:
        return (inputs * weight.mT).sum(-1, keepdim=True)
    return torch.bmm(inputs if inputs.ndim == 3 else inputs.expand(len(weight), -1, -1), weight)


def _uniform(fan_in: int, *shape: int) -> nn.Parameter:
    """Initialises a parameter as `nn.Linear` does."""
    bound = 1 / math.sqrt(fan_in)
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
