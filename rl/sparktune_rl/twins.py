"""Two perceptrons of one shape, evaluated as one: TD3's twin critics at the cost of about one."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn


class Twins(nn.Module):
    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(_drawn(inputs, inputs, outputs) for inputs, outputs in pairwise(sizes))
        self.biases = nn.ParameterList(_drawn(inputs, 1, outputs) for inputs, outputs in pairwise(sizes))
        # Indexing a ParameterList takes longer than a layer this small.
        self._layers = list(zip(self.weights, self.biases, strict=True))

    def forward(self, inputs: Tensor) -> Tensor:
        """Rows of inputs, shared or for each twin, to [twin, row, output]."""
        values = inputs.expand(2, -1, -1)
        for depth, (weight, bias) in enumerate(self._layers):
            values = torch.baddbmm(bias, values.relu_() if depth else values, weight)
        return values

    def first(self, inputs: Tensor) -> Tensor:
        """The first twin alone, with its weights held still."""
        values = inputs
        for depth, (weight, bias) in enumerate(self._layers):
            values = torch.addmm(bias.detach()[0], values.relu_() if depth else values, weight.detach()[0])
        return values


def _drawn(fan_in: int, rows: int, columns: int) -> nn.Parameter:
    """As torch draws a linear layer's."""
    bound = 1 / math.sqrt(fan_in)
    return nn.Parameter(torch.empty(2, rows, columns).uniform_(-bound, bound))
