"""Folding a `timm` backbone's batch norms into its convolutions."""

from itertools import pairwise
from typing import Any

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def folded(backbone: Any) -> Any:
    """Their statistics stay ImageNet's, and it runs faster."""
    for module in list(backbone.modules()):
        for (first, conv), (second, norm) in pairwise(list(module.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, first, fuse_conv_bn_eval(conv, norm))
                setattr(module, second, norm.act)
    return backbone
