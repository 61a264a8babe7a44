"""The trainer at work on a straight line."""

from functools import partial
from itertools import count

import torch

from vocal.detectors.detectron.trainer import Recipe, train


def fit_line(checkpoint, dies_at=None):
    torch.manual_seed(0)
    model = torch.nn.Linear(1, 1)

    def losses(step, batches):
        if step == dies_at:
            raise KeyboardInterrupt
        return ({"loss": (model(torch.randn(1)) - number).square().sum()} for number in batches)

    batches, optimiser = (partial(int, number) for number in count()), torch.optim.AdamW(model.parameters())
    train(
        model,
        Recipe("Line", 6, 2, batches, losses, optimiser, lambda _: 0.1, len, torch.float32, 0),
        checkpoint,
        0,
    )
