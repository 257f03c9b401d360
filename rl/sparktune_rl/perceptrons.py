"""Perceptrons of one shape that are evaluated as one, such as TD3's twin critics.

On networks this small, autograd's bookkeeping takes longer than the arithmetic, so the gradients are also written out.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Perceptrons(nn.Module):
    def __init__(self, count: int, *sizes: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(_drawn(inputs, count, inputs, outputs) for inputs, outputs in pairwise(sizes))
        self.biases = nn.ParameterList(_drawn(inputs, count, 1, outputs) for inputs, outputs in pairwise(sizes))
        # Indexing a ParameterList takes longer than a layer.
        self._layers: list[tuple[Tensor, Tensor]] = list(zip(self.weights, self.biases, strict=True))
        self._count = count

    def forward(self, inputs: Tensor) -> Tensor:
        """Rows of inputs, shared or for each network, to [network, row, output]."""
        return self.trace(inputs)[-1]

    def trace(self, inputs: Tensor, first_only: bool = False) -> list[Tensor]:
        """What enters each layer, and then the outputs."""
        values = [inputs.expand(1 if first_only else self._count, -1, -1)]
        for weight, bias in self._layers:
            if len(values) > 1:
                values[-1].relu_()
            if first_only:
                weight, bias = weight[:1], bias[:1]
            values.append(_product(values[-1], weight).add_(bias))
        return values

    def set_gradients(self, trace: list[Tensor], slopes: Tensor) -> None:
        """Of a loss whose `slopes` with respect to the outputs are given."""
        for depth in reversed(range(len(self._layers))):
            (weight, bias), entering = self._layers[depth], trace[depth]
            weight.grad, bias.grad = _product(entering.mT, slopes), slopes.sum(1, keepdim=True)
            if depth:
                slopes = _product(slopes, weight.mT).mul_(entering.sign())

    def input_slopes(self, trace: list[Tensor], slopes: Tensor) -> Tensor:
        """That loss's slopes with respect to the inputs."""
        for depth in reversed(range(len(self._layers))):
            slopes = _product(slopes, self._layers[depth][0][: len(slopes)].mT)
            if depth:
                slopes.mul_(trace[depth].sign())
        return slopes


class Adam:
    """torch's own, without the optimizer class, whose hooks and checks take longer than the step."""

    def __init__(self, network: Perceptrons, rate: float) -> None:
        self._rate = rate
        self._parameters: list[Tensor] = list(network.parameters())
        self._means, self._squares = ([torch.zeros_like(each) for each in self._parameters] for _ in range(2))
        self._steps = [torch.zeros(()) for _ in self._parameters]

    def step(self) -> None:
        gradients = [each.grad for each in self._parameters if each.grad is not None]
        state = self._means, self._squares, list[Tensor](), self._steps
        adam(
            self._parameters,
            gradients,
            *state,
            lr=self._rate,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
            fused=True,
        )


def _product(left: Tensor, right: Tensor) -> Tensor:
    """BLAS is several times slower than plain arithmetic on a layer with one output."""
    if left.shape[-1] == 1:
        return left * right
    return (left * right.mT).sum(-1, keepdim=True) if right.shape[-1] == 1 else torch.bmm(left, right)


def _drawn(fan_in: int, *shape: int) -> nn.Parameter:
    """As torch draws a linear layer's."""
    bound = 1 / math.sqrt(fan_in)
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
