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
    if_cut_off: Callable[[str], str] = lambda _: "",
    **options: Any,
) -> None:
    """Call `store(key, reply)` for each `key: model input`. `max_new_tokens` gets the input's length.

    Of a reply that reaches that limit, only what `if_cut_off` returns is stored.
    """
    decoder_only = not model.config.is_encoder_decoder
    tokenizer.padding_side = "left" if decoder_only else "right"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    stated = model.generation_config.eos_token_id
    end_tokens = torch.tensor(tokenizer.eos_token_id if stated is None else stated)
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
        limit = max_new_tokens(length)
        output = model.generate(**batch, do_sample=False, max_new_tokens=limit, **options)
        new_tokens = output[:, length if decoder_only else 1 :]
        # Some models are made to give an end token at the limit, so the last place does not count.
        ended = torch.isin(new_tokens[:, : limit - 1].cpu(), end_tokens).any(1)
        replies = tokenizer.batch_decode(new_tokens, skip_special_tokens=True)
        for key, reply, whole in zip(keys, replies, ended, strict=True):
            store(key, reply if whole else if_cut_off(reply))
