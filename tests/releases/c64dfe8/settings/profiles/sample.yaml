# 16 COCO photos: proves the pipeline in minutes on a CPU, and ranks nothing. These are the defaults.
data:
  dataset: sample
