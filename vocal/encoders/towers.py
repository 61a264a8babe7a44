"""The two towers of a pretrained model, as each library offers them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from vocal.support.errors import VocalError
from vocal.support.hub import offline_first
from vocal.support.pretrained import load_pretrained


@dataclass(frozen=True)
class Towers:
    texts: Callable[[list[str]], Tensor]  # N texts -> (N, D), not normalised
    pictures: Callable[[list[Image.Image]], Tensor]  # N pictures -> (N, D), not normalised
    siglip: Any = None  # the vision tower and its image processor, where the dense path applies
    text_blocks: Any = None  # SigLIP's


def transformers_towers(name: str, device: torch.device) -> Towers:
    model = load_pretrained("AutoModel", name, dtype=torch.float32).to(device)
    if not hasattr(model, "get_text_features") or not hasattr(model, "get_image_features"):
        raise VocalError(f"encoder.model: {name} does not embed both text and images; name a SigLIP or CLIP")
    tokenizer = load_pretrained("AutoTokenizer", name)
    processor = load_pretrained("AutoImageProcessor", name)
    length = model.config.text_config.max_position_embeddings

    def texts(batch: list[str]) -> Tensor:
        # SigLIP reads its last position, unmasked: other padding, or upper case, ruins it silently.
        lowered = [text.lower() for text in batch]
        ids = tokenizer(lowered, padding="max_length", max_length=length, truncation=True)["input_ids"]
        return model.get_text_features(input_ids=torch.tensor(ids, device=model.device)).pooler_output

    def pictures(batch: list[Image.Image]) -> Tensor:
        pixels = processor(images=batch, return_tensors="pt").to(model.device)
        return model.get_image_features(**pixels).pooler_output

    if model.config.model_type != "siglip":
        return Towers(texts, pictures)
    return Towers(texts, pictures, (model.vision_model, processor), model.text_model.encoder)


def open_clip_towers(name: str, pretrained: str | None, device: torch.device) -> Towers:
    model, preprocess, tokenizer = load_open_clip(name, pretrained, device)
    model.eval()
    return Towers(
        lambda batch: model.encode_text(tokenizer(batch).to(device)),
        lambda batch: model.encode_image(torch.stack([preprocess(picture) for picture in batch]).to(device)),
    )


def load_open_clip(name: str, pretrained: str | None, device: torch.device) -> tuple[Any, Any, Any]:
    """The model, its transform of pictures, and its tokenizer."""

    def load() -> tuple[Any, Any, Any]:
        import open_clip

        check_open_clip(name, pretrained)
        # Or a model whose weights are not on this machine would be left with random ones.
        needed = name.startswith("hf-hub:")
        model, _, preprocess = open_clip.create_model_and_transforms(
            name, pretrained, device=device, require_pretrained=needed
        )
        return model, preprocess, open_clip.get_tokenizer(name)

    try:
        return offline_first(load)
    except (OSError, RuntimeError, ValueError) as error:
        raise VocalError(f"open_clip cannot load {name} ({pretrained}): {str(error)[:300]}") from None


def check_open_clip(name: str, pretrained: str | None) -> None:
    """Refuse unknown names, and the wrong activation, which open_clip would load with only a warning."""
    import open_clip

    if pretrained is None:
        return
    config = open_clip.get_model_config(name)
    if config is None:
        raise VocalError(f"encoder.model: open_clip has no {name!r}; see open_clip.list_models()")
    tag = open_clip.get_pretrained_cfg(name, pretrained)
    if not tag and not Path(pretrained).is_file():
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(name))
        raise VocalError(f"encoder.pretrained: {pretrained!r} is no file, nor a tag of {name} ({tags})")
    if tag and tag.get("quick_gelu", False) and not config.get("quick_gelu", False):
        raise VocalError(f"encoder.model: the {pretrained} weights need QuickGELU; use {name}-quickgelu")
