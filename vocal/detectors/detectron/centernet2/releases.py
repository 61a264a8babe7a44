"""What the model zoos of Detic and MM-OVOD say about their checkpoints for open-vocabulary LVIS."""

from pathlib import Path

_CLASSIFIERS = (
    "gpt3_descriptions",
    "image_exemplars_avg",
    "image_exemplars_agg",
    "multi_modal_avg",
    "multi_modal_agg",
)
# Detic's other checkpoints saw rare boxes or captions, so no row of the paper's tables matches them.
_SAW_IMAGENET = {
    "BoxSup-C2_Lbase_CLIP_R5021k_640b64_4x": False,
    "Detic_LbaseI_CLIP_R5021k_640b64_4x_ft4x_max-size": True,
    **{f"lvis-base_r50_4x_clip_{classifier}": False for classifier in _CLASSIFIERS},
    **{f"lvis-base_in-l_r50_4x_4x_clip_{classifier}": True for classifier in _CLASSIFIERS},
}


def saw_imagenet(weights: str) -> bool | None:
    """For a URL or file under its published name, since a checkpoint does not state it. Otherwise None."""
    return _SAW_IMAGENET.get(Path(weights).name.partition(".pth")[0])
