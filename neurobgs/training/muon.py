"""Muon (Jordan et al., 2024) for convolution kernels; torch's own takes only matrices."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn, optim

NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
ADAM_SHARE = 0.15
"""The learning rate of biases and other vectors, as a share of the kernels'."""


class Muon(optim.Optimizer):
    """Each kernel moves along its momentum made orthogonal, so that rare features learn as fast
    as common ones. Vectors follow Adam."""

    def __init__(
        self, groups: Iterable[Any], lr: float, momentum: float, weight_decay: float
    ) -> None:
        super().__init__(groups, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._move(parameter, parameter.grad, group)

    def _move(self, parameter: nn.Parameter, gradient: Tensor, group: dict[str, Any]) -> None:
        state, rate = self.state[parameter], group["lr"]
        if not state:
            state.update(mean=torch.zeros_like(gradient), square=gradient.square())
        mean = state["mean"].lerp_(gradient, 1 - group["momentum"])
        if parameter.ndim < 2:
            spread = state["square"].lerp_(gradient.square(), 0.02).sqrt().add_(1e-8)
            parameter.addcdiv_(mean, spread, value=-rate * ADAM_SHARE)
        else:
            direction = orthogonalised(gradient.lerp(mean, group["momentum"]).flatten(1))
            parameter.mul_(1 - rate * group["weight_decay"])
            parameter.add_(direction.view(parameter.shape), alpha=-rate)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values all brought near to 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    # Each iteration multiplies by a polynomial of the small Gram matrix, so only that is iterated.
    gram, product = matrix @ matrix.T, matrix.new_ones(len(matrix)).diag()
    for remaining in reversed(range(5)):
        factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal().add_(linear)
        product = factor @ product
        gram = factor @ gram @ factor if remaining else gram
    return product @ matrix
