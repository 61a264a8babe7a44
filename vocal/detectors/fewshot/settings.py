"""The numbers that were tuned. A bank stores them, so new defaults never change an old one.

They were chosen for OWL-ViT B/32, SigLIP and DINOv2. docs/method.md explains the terms. The constants in
`inference/` and `crop_features.py` are not stored: heads were fitted with them, so they never change.
"""

from vocal.detectors.model import Nesting
from vocal.params import Section

THRESHOLD = 0.25


class ViewSettings(Section):
    """For feature extraction."""

    longest_side: int = 1536  # no network gains from more pixels
    tile_overlap: float = 0.2
    least_tile_pixels: int = 240
    small: float = 1 / 30  # of a picture's side. OWL-ViT B/32 misses many objects below that.
    left_to_tiles: float = 1.5  # times `small`: smaller boxes of the whole photo are dropped
    tile_share: float = 0.5  # of a picture's proposals, that a tile keeps
    encoder_on_tiles: bool = False  # or else a tile reads SigLIP's tokens of the whole photo
    smaller_copies: bool = True  # of the support photos, unless they need tiles


class ScoreSettings(Section):
    gain: float = 0.55  # the sum of two networks' logits is overconfident
    bias: float = 1.2  # by names, an absent class then gets a box in about one everyday photo in a hundred
    any_object_penalty: float = 1.0
    most_dissent: float = 2.0  # by which SigLIP may overrule OWL-ViT
    shape_weight: float = 1.5
    shape_tails: float = 6.0
    whole_frame_penalty: float = (
        3.0  # for a class without examples: OWL-ViT names a scene after what is in it
    )


class TemplateSettings(Section):
    context: float = 1.15
    steps_across: int = 6
    shortest_step: float = 1 / 96
    nms_iou: float = 0.25
    windows: int = 300  # a view
    alike: float = 0.75
    unlike_penalty: float = 4.0
    slope: float = 4.0
    midpoint: float = 0.87


class DenseSettings(Section):
    """For the dense heads and the candidates that they give."""

    bins: int = 5  # along each side of a window
    context: float = 1.6
    channels: int = 24  # of the fine map
    exemplars: int = 16
    anchors: int = 6
    largest_in_tiles: float = 1 / 12  # of the photo's side
    filter_weight: float = 0.5  # beside the pattern's 1, in choosing windows
    token_weight: float = 0.2  # likewise
    window_iou: float = 0.5
    first_windows: int = 200  # that are compared with the pattern, and
    most_windows: int = 3000  # if many of those are likely
    likely_window: float = 0.65  # its cosine, as a share of a held-out example's or the photo's best
    windows: int = 40  # that a class keeps besides the likely ones
    proposed_iou: float = 0.5  # if proposals fit its examples worse, it keeps up to `first_windows` more
    proposals: int = 40  # that a class always keeps, and
    likely_logit: float = -2.0  # the logit above which it keeps all
    head_share: float = 0.4  # of a rescored logit
    window_penalty: float = 1.5  # in that share
    rival_weight: float = 1.5  # the heads tell look-alikes apart better than the rescorer does
    name_weight: float = 0.6  # of OWL-ViT's logit for the name,
    known_name: tuple[float, float] = (-4.0, -2.0)  # as that logit on the examples rises over this range
    margin_share: float = 0.5  # of a proposal's move, which the examples' mean margins decide
    bias: float = -0.7  # on the rescorer's logit, so that the default threshold suits it
    least_logit: float = -7.0  # of a rescored candidate
    merged_iou: float = 0.45
    final_iou: float = 0.4  # its boxes repeat an object more loosely than OWL-ViT's do
    voting_iou: float = 0.55
    voting_power: float = 4.0  # of a box's score
    snap_iou: float = 0.7  # a box returns to a proposal that it overlaps so far,
    snap_share: float = 0.8  # by up to this share,
    snap_range: tuple[float, float] = (
        0.72,
        0.85,
    )  # as the IoU of proposals with the examples rises over this


class CropSettings(Section):
    """For the crop heads."""

    most: int = 48  # crops a photo, and as many a class
    likely_score: float = 0.2  # for the boxes above this
    least_score: float = 0.03
    shared_iou: float = 0.6  # boxes that overlap so far share a crop
    steps: int = 64  # a crop's box is rounded to its side over this, so that banks share crops. 0 is exact.
    weight: float = 4.5  # on a head's output, in the logit
    neutral_share: float = 0.55  # of the output on a held-out example; it changes no score
    share_range: tuple[float, float] = (-0.2, 1.1)
    move_share: float = 0.7
    # The IoU of proposals with the examples: over this range, the share falls to 0.
    well_proposed: tuple[float, float] = (0.78, 0.89)


class ContextSettings(Section):
    """For what a photo's boxes tell of each other."""

    shape_refund: float = 0.15  # objects in users' photos vary more in size than those of one dataset
    most_refunded: float = 2.0  # or a photo without the objects gets boxes of any shape
    alike_share: float = 0.5
    alike_cosine: float = 0.3
    temperature: float = 0.1
    gap_weight: float = 0.2
    neutral_gap: float = 1.0
    widest_gap: float = 5.0


class Settings(Section):
    views: ViewSettings = ViewSettings()
    score: ScoreSettings = ScoreSettings()
    dense: DenseSettings = DenseSettings()
    crops: CropSettings = CropSettings()
    context: ContextSettings = ContextSettings()
    templates: TemplateSettings = TemplateSettings()
    nesting: Nesting | None = Nesting()
    nms_iou: float = 0.6  # people side by side overlap by up to a half
    object_iou: float = 0.8  # a vest can overlap its wearer by less
