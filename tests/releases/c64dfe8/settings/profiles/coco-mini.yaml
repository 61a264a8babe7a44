# The CPU benchmark: 600 training and 300 validation photos of COCO, with the OV-COCO 48/17 split.
data:
  dataset: coco-mini
