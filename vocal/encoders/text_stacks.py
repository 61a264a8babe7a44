"""The inside of a text tower, as each library lays it out."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vocal.encoders.towers import load_open_clip
from vocal.support.errors import VocalError
from vocal.support.pretrained import load_pretrained
from vocal.support.runtime import best_device


@dataclass(frozen=True)
class TextStack:
    """Frozen parts. W is the width of a token."""

    tokenize: Callable[[str], list[int]]  # with the end token, and the start token if there is one
    tokens: nn.Embedding
    positions: Tensor  # (P, W)
    blocks: Callable[[Tensor, Tensor], Tensor]  # (N, L, W) and an additive attention mask -> (N, L, W)
    project: Callable[[Tensor], Tensor]  # the final norm and projection: (N, W) -> (N, D)
    causal: bool


def transformers_stack(name: str) -> TextStack:
    model = load_pretrained("AutoModel", name, dtype=torch.float32)
    if model.config.model_type not in ("clip", "siglip"):
        raise VocalError(f"encoder.model: baron needs a CLIP or a SigLIP, and {name} is neither")
    causal, text = model.config.model_type == "clip", model.text_model
    projection = model.text_projection if causal else text.head
    nn.ModuleList([text, projection]).to(best_device()).requires_grad_(False)
    tokenizer, positions = load_pretrained("AutoTokenizer", name), text.embeddings.position_embedding.weight

    def blocks(hidden: Tensor, mask: Tensor) -> Tensor:
        return text.encoder(inputs_embeds=hidden, attention_mask=mask).last_hidden_state

    return TextStack(
        lambda line: tokenizer(line.lower(), truncation=True, max_length=len(positions))["input_ids"],
        text.embeddings.token_embedding,
        positions,
        blocks,
        nn.Sequential(text.final_layer_norm, projection),
        causal,
    )


def open_clip_stack(name: str, pretrained: str | None) -> TextStack:
    model, _, tokenizer = load_open_clip(name, pretrained, torch.device("cpu"))
    import open_clip

    if not isinstance(model, open_clip.CLIP) or model.attn_mask is None:
        raise VocalError(
            f"encoder.model: through open_clip, baron needs CLIP's own text tower; {name} has another"
        )
    del model.visual
    model.to(best_device()).eval().requires_grad_(False)

    def tokenize(line: str) -> list[int]:
        ids = tokenizer([line])[0]
        return ids[: ids.argmax() + 1].tolist()  # the end token has the highest id

    def project(hidden: Tensor) -> Tensor:
        hidden, projection = model.ln_final(hidden), model.text_projection
        return projection(hidden) if isinstance(projection, nn.Linear) else hidden @ projection

    return TextStack(
        tokenize,
        model.token_embedding,
        model.positional_embedding,
        lambda hidden, mask: model.transformer(hidden, attn_mask=mask[0, 0]),
        project,
        causal=True,
    )
