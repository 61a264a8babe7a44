"""Batched greedy generation with a `transformers` model."""

from collections.abc import Callable
from typing import Any

import torch

from vocal.support.progress import batches

_BATCH_SIZE = 32


@torch.no_grad()
def generate(
    model: Any,
    tokenizer: Any,
    inputs: dict[str, str],
    store: Callable[[str, str], None],
    title: str,
    max_new_tokens: Callable[[int], int],
    **options: Any,
) -> None:
    """Call `store(key, reply)` for each `key: model input`. `max_new_tokens` gets the input's length."""
    decoder_only = not model.config.is_encoder_decoder
    tokenizer.padding_side = "left" if decoder_only else "right"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    for keys in batches(sorted(inputs, key=len), _BATCH_SIZE, title):  # by length, for less padding
        batch = tokenizer(
            [inputs[key] for key in keys],
            padding=True,
            truncation=not decoder_only,
            add_special_tokens=not decoder_only,  # a chat template has put them in already
            return_token_type_ids=False,
            return_tensors="pt",
        ).to(model.device)
        length = batch["input_ids"].shape[1]
        output = model.generate(**batch, do_sample=False, max_new_tokens=max_new_tokens(length), **options)
        replies = tokenizer.batch_decode(output[:, length if decoder_only else 0 :], skip_special_tokens=True)
        for key, reply in zip(keys, replies, strict=True):
            store(key, reply)
