"""BARON (Wu et al., 2023): a Faster R-CNN whose regions become words for a frozen text encoder."""
