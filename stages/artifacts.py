"""Where each artifact lives. dvc.yaml lists the same paths."""

from pathlib import Path

CODE = Path("data/code")
CHECKED = Path("data/checked.txt")

CLASSES = Path("data/classes.parquet")
VOCABULARY = Path("data/vocabulary.parquet")
IMAGES = Path("data/images.parquet")
EXAMPLES = Path("data/examples.parquet")
TRAINING_BOXES = Path("data/training_boxes.parquet")
SCORED_BOXES = Path("data/scored_boxes.parquet")
CAPTIONS = Path("data/captions.parquet")

DESCRIPTIONS = Path("data/descriptions.parquet")
ALL_DESCRIPTIONS = Path("data/backtranslated/descriptions.parquet")
ALL_CAPTIONS = Path("data/backtranslated/captions.parquet")
MENTIONS = Path("data/backtranslated/mentions.parquet")

EMBEDDINGS = Path("data/embeddings.pt")
INSTANCES = Path("data/instances.pt")
BOX_HEAD = Path("data/box_head.pt")
SUPPORT = Path("data/support.pt")
TRAINING_REGIONS = Path("data/training_regions.pt")

AGGREGATOR = Path("data/aggregator.pt")
BANK = Path("data/bank.pt")
ENRICHED_BANK = Path("data/enriched_bank.pt")
SYNONYM_BANKS = Path("data/synonym_banks")
ALIGNMENT = Path("data/alignment.json")
DETECTOR = Path("data/detector.pt")
DETECTIONS = Path("data/detections")
CLASS_AP = Path("data/class_ap.parquet")
RESAMPLED_AP = Path("data/resampled_ap.parquet")

METRICS = Path("reports/metrics.json")
BY_CLASS = Path("reports/classes.json")
SUMMARY = Path("reports/summary.md")
PAGE = Path("reports/report.html")
PLOTS = Path("reports/plots")
