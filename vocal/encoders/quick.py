"""Choosing the quickest form of a frozen transformer for this processor."""

from typing import Any

import torch

from vocal.encoders import bfloat16, int8
from vocal.support.cache import code_digest
from vocal.support.runtime import Runtime

_BY_HEAD = "by_head"


def quicken(blocks: Any, runtime: Runtime, pictures: bool = True) -> None:
    """`blocks` is an encoder of `transformers`. One of `pictures` has many tokens and no mask."""
    if runtime.int8:
        int8.to_int8(blocks)
    elif runtime.packs_bfloat16:
        bfloat16.pack_linears(blocks, blocks.config.hidden_act)
        if pictures and not torch.cpu._is_amx_tile_supported():  # PyTorch's fused attention is made for AMX
            from transformers import AttentionInterface

            AttentionInterface.register(_BY_HEAD, bfloat16.attention_by_head)
            blocks.config._attn_implementation = _BY_HEAD


def quick_key(runtime: Runtime) -> tuple[bool, bool, str]:
    """Changes with what `quicken` does."""
    return runtime.int8, runtime.packs_bfloat16, code_digest(__file__, bfloat16.__file__, int8.__file__)
