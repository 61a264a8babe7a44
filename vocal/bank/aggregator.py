"""The vision classifier: prototype discovery, then a transformer over any number of examples."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "vision aggregator", 1
_QUANTILES = (0.0, 0.25, 0.5, 0.75, 1.0)
_HEAD_WIDTH = 64
_MLP_WIDTH = 2048


def padded(sets: list[Tensor]) -> tuple[Tensor, Tensor]:
    """B tensors (K_i, ...) -> (B, K, ...), and the mask (B, K) of real rows."""
    batch = pad_sequence(sets, batch_first=True)
    counts = torch.tensor([len(rows) for rows in sets], device=batch.device)
    return batch, torch.arange(batch.shape[1], device=batch.device) < counts[:, None]


class Aggregator(nn.Module):
    """Untrained, it returns the mean of its inputs. Inputs are (B, K, D) with a mask (B, K); K >= 1."""

    centre: Tensor  # (D,), the mean embedding of the training instances

    def __init__(self, encoder: str, width: int, blocks: int, prototype_blend: float) -> None:
        super().__init__()
        self.encoder, self.width, self.prototype_blend = encoder, width, prototype_blend
        self.register_buffer("centre", torch.zeros(width))
        scorer_output = nn.Linear(32, 1)
        self.scorer = nn.Sequential(nn.Linear(len(_QUANTILES) + 1, 32), nn.GELU(), scorer_output)
        self.class_token = nn.Parameter(torch.zeros(width))
        heads = width // _HEAD_WIDTH if width % _HEAD_WIDTH == 0 else 1
        layers = [
            nn.TransformerEncoderLayer(width, heads, _MLP_WIDTH, 0.0, batch_first=True, norm_first=True)
            for _ in range(blocks)
        ]
        self.blocks = nn.ModuleList(layers)
        # A few dozen classes are too few for a new transformer even to learn the mean, so it starts there.
        branch_ends = [end for layer in layers for end in (layer.self_attn.out_proj, layer.linear2)]
        for end in [scorer_output, *branch_ends]:
            nn.init.zeros_(end.weight)
            nn.init.zeros_(end.bias)

    def refine(self, examples: Tensor, mask: Tensor) -> Tensor:
        """Blend each example with the prototype (Eq. 3 and 4) -> (B, K, D).

        The MLP sees quantiles and the mean of each row of the similarity matrix, not the row itself,
        so that neither the order nor the number of examples matters.
        """
        directions = normalize(examples - self.centre, dim=-1)
        similarity = (directions @ directions.mT).masked_fill(~mask[:, None], torch.nan)
        quantiles = similarity.nanquantile(similarity.new_tensor(_QUANTILES), dim=-1)
        summary = torch.stack([*quantiles, similarity.nanmean(-1)], dim=-1)
        shares = self.scorer(summary)[..., 0].masked_fill(~mask, -torch.inf).softmax(-1)
        prototype = shares[:, None] @ examples
        return self.prototype_blend * examples + (1 - self.prototype_blend) * prototype

    def forward(self, examples: Tensor, mask: Tensor) -> Tensor:
        """The class token's output (Eq. 5) -> (B, D)."""
        scale = self.width**0.5  # to the size of entries that a transformer expects
        tokens = (self.refine(examples, mask) - self.centre) * scale
        mean = (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        tokens = torch.cat([(mean + self.class_token)[:, None], tokens], dim=1)
        padding = nn.functional.pad(~mask, (1, 0), value=False)
        for block in self.blocks:
            tokens = block(tokens, src_key_padding_mask=padding)
        return tokens[:, 0] / scale + self.centre

    def save(self, path: Path) -> None:
        shape = {
            "encoder": self.encoder,
            "width": self.width,
            "blocks": len(self.blocks),
            "prototype_blend": self.prototype_blend,
        }
        state = {key: value.cpu() for key, value in self.state_dict().items()}
        save_tensors(path, _KIND, _VERSION, {"shape": shape, "state": state})

    @classmethod
    def load(cls, path: Path) -> "Aggregator":
        content = load_tensors(path, _KIND, _VERSION)
        with torch.device("meta"):
            aggregator = cls(**content["shape"])
        aggregator.load_state_dict(content["state"], assign=True)
        return aggregator.eval()
