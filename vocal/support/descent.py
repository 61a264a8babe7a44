"""One step of gradient descent, for the pipeline's small training loops."""

from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from vocal.support.errors import VocalError


def descend(
    loss: Tensor, optimiser: Optimizer, schedule: LRScheduler | None = None, max_norm: float | None = None
) -> None:
    if not loss.isfinite():
        raise VocalError(f"training diverged, to a loss of {loss.item()}; lower its learning rate")
    optimiser.zero_grad()
    loss.backward()
    if max_norm:
        clip_grad_norm_([part for group in optimiser.param_groups for part in group["params"]], max_norm)
    optimiser.step()
    if schedule:
        schedule.step()
