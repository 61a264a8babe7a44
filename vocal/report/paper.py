"""The two papers' published figures, to set beside ours. None is our measurement."""

from typing import Any

from vocal.report.markdown import markdown_table

# The first paper's Tables 1 to 3.
# (classifier, with ImageNet) -> mask APr and AP on LVIS. The paper prints 39.5 for the missing one,
# which is above its best model's and so taken for a misprint.
LVIS: dict[tuple[str, bool], tuple[float, float | None]] = {
    ("multimodal", False): (22.8, 30.8),
    ("text", False): (21.7, 30.3),
    ("vision", False): (21.2, 29.7),
    ("vision_mean", False): (17.6, 28.5),
    ("vision_mean_text", False): (21.6, None),
    ("multimodal", True): (28.5, 33.7),
    ("text", True): (26.9, 33.0),
    ("vision", True): (25.1, 31.6),
    ("vision_mean", True): (22.7, 31.2),
    ("vision_mean_text", True): (27.9, 33.2),
}
_TRANSFER = {"coco": (40.3, 57.9, 43.5), "objects365": (15.0, 20.7, 16.1)}

# The second paper's Tables 2 and 3.
# (strategy, pivots) -> AP50 under names; its mean and deviation under synonyms; the average of all.
SYNONYMS = {
    ("names", "none"): (44.45, 33.87, 5.94, 35.63),
    ("names", "de"): (44.23, 34.25, 5.32, 35.91),
    ("names", "ru"): (43.89, 33.67, 5.99, 35.37),
    ("names", "de+ru"): (42.92, 32.89, 5.97, 34.56),
    ("enriched", "none"): (43.58, 37.25, 4.56, 38.31),
    ("enriched", "de"): (37.48, 36.75, 4.56, 36.87),
    ("curriculum", "none"): (43.49, 37.93, 3.22, 38.85),
    ("anti_curriculum", "none"): (44.13, 34.67, 5.87, 36.25),
}


def lvis_table(results: dict[tuple[str, bool], dict[str, Any]]) -> str:
    """`results` holds a classifier's LVIS figures under the same keys as `LVIS`."""
    rows = []
    for (classifier, imagenet), (rare, overall) in LVIS.items():
        if (classifier, imagenet) in results:
            ours = results[classifier, imagenet].get("mask", {})
            rows.append(
                [classifier, "yes" if imagenet else "no", ours.get("APr"), rare, ours.get("AP"), overall]
            )
    header = [
        "classifier",
        "ImageNet",
        "mask APr, ours",
        "APr, the paper's",
        "mask AP, ours",
        "AP, the paper's",
    ]
    return markdown_table(header, rows)


def transfer_table(accuracy: dict[str, Any], classifier: str) -> str:
    rows = [
        [dataset, key, accuracy[dataset][classifier][key], published]
        for dataset, figures in _TRANSFER.items()
        if dataset in accuracy
        for key, published in zip(("AP", "AP50", "AP75"), figures, strict=True)
    ]
    return markdown_table(["transfer to", "box", f"ours ({classifier})", "the paper's"], rows) if rows else ""
