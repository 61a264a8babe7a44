"""Box tables as tensors. Apart from `tables`, so that stages without a network need not import torch."""

import polars as pl
import torch

from vocal.formats.datasets.tables import CORNERS


def corners(table: pl.DataFrame) -> torch.Tensor:
    """(N, 4), in float32."""
    return torch.tensor(table.select(CORNERS).to_numpy(), dtype=torch.float32)
