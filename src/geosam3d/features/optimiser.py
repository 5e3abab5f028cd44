"""Adam for tensors."""

import torch
from torch import Tensor


class TorchAdam:
    """Written out, since `torch.optim` takes seconds to import. `rate` falls to zero over the last half of `steps`."""

    def __init__(self, parameters: list[Tensor], rate: float, steps: int) -> None:
        self._parameters, self._rate, self._steps, self._taken = parameters, rate, steps, 0
        self._sizes = [parameter.numel() for parameter in parameters]
        self._mean, self._square = parameters[0].new_zeros(2, sum(self._sizes))

    def descend(self, loss: Tensor) -> None:
        """Take one step down `loss`."""
        gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss, self._parameters)])
        rate = self._rate * min(1, 2 * (1 - self._taken / self._steps))
        self._taken += 1
        mean = self._mean.lerp_(gradient, 0.1) / (1 - 0.9**self._taken)
        square = self._square.lerp_(gradient.square(), 0.01) / (1 - 0.99**self._taken)
        changes = (rate * mean / (square.sqrt() + 1e-8)).split(self._sizes)
        with torch.no_grad():
            for parameter, change in zip(self._parameters, changes, strict=True):
                parameter -= change.view_as(parameter)
