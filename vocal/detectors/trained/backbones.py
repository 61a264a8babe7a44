"""The pretrained networks under a trained detector's head."""

from functools import partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm

from vocal.encoders.fine import mobilenet
from vocal.encoders.folded import folded
from vocal.encoders.weights import hub_weights
from vocal.support.loading import LOADING

DINO, MOBILE = "dinov2-small", "mobilenetv3"
_DINO_WEIGHTS, _DINO_LAYERS, _LAST_SPREAD = "facebook/dinov2-small", (3, 7), 1.8
_DINO_WIDTH, _OVERLAP = 384, 4  # the latter of two windows, in patches
_DINO_NAMES = {
    "embeddings.patch_embeddings.projection": "patches",
    "encoder.layer": "layers",
    "attention.attention.query": "attn.qkv",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


class Maps(NamedTuple):
    coarse: Tensor  # (B, width, H / patch, W / patch). Its last `matched` channels meet the prototypes.
    fine: Tensor  # (B, fine_width, H', W'), from which the head takes detail at twice that resolution


class DinoBackbone(nn.Module):
    """Attention must see about as many tokens as in training, so a photo goes through it in windows."""

    patch, multiple, crop, width, matched, fine_width, fine_step = 14, 14, 280, 1152, 768, 3, 7
    distances: tuple[int, ...] = 1, 2, 4  # in cells, of the affinities
    dilations: tuple[int, ...] = 1, 2, 4  # of the head's coarse layers

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        with LOADING:
            from timm.models.vision_transformer import Block

        self._cells, norm = self.crop // self.patch, cast(Any, partial(nn.LayerNorm, eps=1e-6))
        self.patches, self.norm = nn.Conv2d(3, _DINO_WIDTH, self.patch, self.patch), norm(_DINO_WIDTH)
        self.first = nn.Parameter(torch.zeros(1, 1, _DINO_WIDTH))
        self.places = nn.Parameter(torch.zeros(1, self._cells**2, _DINO_WIDTH))
        self.requires_grad_(False)
        self.layers = nn.ModuleList(
            Block(_DINO_WIDTH, 6, qkv_bias=True, init_values=1.0, norm_layer=norm) for _ in range(12)
        )
        for layer in self.layers:
            cast(Any, layer).attn.fused_attn = False  # on a CPU, plain products take half the time
        if pretrained:
            self.load_state_dict(_dino_weights(self._cells))

    def forward(self, pixels: Tensor) -> Maps:
        tokens = self.patches(pixels).permute(0, 2, 3, 1)
        down, across = (_windows(size, self._cells) for size in tokens.shape[1:3])
        shape = -1, down.count, across.count, down.length, across.length
        tokens = _picked(tokens, down.cells, across.cells)
        tokens = tokens.reshape(
            -1, down.count, down.length, across.count, across.length, _DINO_WIDTH
        ).transpose(2, 3)
        places = self.places.mT.unflatten(2, (self._cells, self._cells))
        places = interpolate(places, shape[3:], mode="bilinear").flatten(2).mT
        tokens, taps = tokens.reshape(-1, down.length * across.length, _DINO_WIDTH) + places, []
        tokens = torch.cat([self.first.expand(tokens.shape[0], -1, -1), tokens], 1)
        for depth, layer in enumerate(self.layers):
            tokens = layer(tokens)
            taps += [layer_norm(tokens, (_DINO_WIDTH,))] if depth in _DINO_LAYERS else []
        joined = torch.cat([*taps, self.norm(tokens) / _LAST_SPREAD], 2)[:, 1:].reshape(*shape, self.width)
        joined = joined.transpose(2, 3).flatten(3, 4).flatten(1, 2)
        joined = across.shares.to(joined) @ joined
        joined = (down.shares.to(joined) @ joined.flatten(2)).unflatten(2, (-1, self.width))
        return Maps(joined.permute(0, 3, 1, 2), pixels)


def _picked(maps: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """(B, H, W, D). Indexing would be exported as `GatherND`, which OpenCV 4 lacks."""
    return maps.index_select(1, rows.to(maps.device)).index_select(2, columns.to(maps.device))


class _Windows(NamedTuple):
    """Along one side of a map."""

    count: Any
    length: Any
    cells: Tensor  # (count * length,): each window's in turn
    shares: Tensor  # (size, count * length): what each of those gives each cell of the map


def _windows(size: Any, usual: int) -> _Windows:
    """The sizes may be symbolic. Windows fade into each other, since a seam would look like an edge."""
    count = torch.sym_max(1, (size + usual // 2 - _OVERLAP) // (usual - _OVERLAP // 2))
    length = (size + (_OVERLAP + 1) * (count - 1)) // count
    starts = torch.arange(count) * (size - length) // torch.sym_max(1, count - 1)
    cells = (starts[:, None] + torch.arange(length)).flatten()
    inside = (length - (2 * torch.arange(length) - length + 1).abs()).float().repeat(count)
    shares = (torch.arange(size)[:, None] == cells) * inside
    return _Windows(count, length, cells, shares / shares.sum(1, keepdim=True))


def _dino_weights(cells: int) -> dict[str, Tensor]:
    """Under the names of `DinoBackbone`, with the positions of a window."""
    stored = hub_weights(_DINO_WEIGHTS)
    places = stored["embeddings.position_embeddings"]
    grid = places[:, 1:].mT.unflatten(2, (round((places.shape[1] - 1) ** 0.5), -1))
    weights = {
        "first": stored["embeddings.cls_token"] + places[:, :1],
        "places": interpolate(grid, (cells, cells), mode="bicubic").flatten(2).mT,
    }
    for name, part in stored.items():
        if ".query." in name:
            part = torch.cat([stored[name.replace("query", one)] for one in ("query", "key", "value")])
        for old, new in _DINO_NAMES.items():
            name = name.replace(old, new)
        if not name.startswith("embeddings") and ".attention." not in name:
            weights[name] = part
    return weights


class MobileBackbone(nn.Module):
    """Its first blocks do not learn, since they would memorise a teacher's mistakes."""

    patch, multiple, crop, width, matched, fine_width, fine_step = 16, 32, 256, 272, 272, 40, 1
    distances: tuple[int, ...] = ()  # they would cost a tenth of its time
    dilations: tuple[int, ...] = (1,)

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        whole = folded(mobilenet(pretrained))
        self.eighth = nn.Sequential(whole.conv_stem, whole.bn1, *whole.blocks[:3])
        self.eighth[:-1].requires_grad_(False)
        self.sixteenth, self.last = nn.Sequential(*whole.blocks[3:5]), whole.blocks[5]

    def forward(self, pixels: Tensor) -> Maps:
        near = self.sixteenth(fine := self.eighth(pixels))
        wide = interpolate(_normed(self.last(near)), scale_factor=2.0, mode="bilinear")
        return Maps(torch.cat([_normed(near), wide], 1), _normed(fine))


def _normed(maps: Tensor) -> Tensor:
    """Cell by cell, so that a crop and a whole photo give the same."""
    return layer_norm(maps.permute(0, 2, 3, 1), maps.shape[1:2]).permute(0, 3, 1, 2)


Backbone = DinoBackbone | MobileBackbone
BACKBONES: dict[str, type[Backbone]] = {DINO: DinoBackbone, MOBILE: MobileBackbone}
