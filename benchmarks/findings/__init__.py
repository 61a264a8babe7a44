"""Both papers' studies on coco-mini, with their encoder, at a size that one core can run."""
