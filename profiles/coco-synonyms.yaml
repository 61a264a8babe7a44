# The second paper's experiment. It needs GPUs; `vocal study synonyms` runs every strategy.
# docs/papers.md lists where it departs from the paper.
data:
  dataset: coco
backtranslate:
  backend: fairseq
  model: transformer.wmt19.{source}-{target}.single_model
  pivots: []
  share: 1.0
  limit: null
encoder:
  backend: open_clip
  model: ViT-B-32-quickgelu
  pretrained: openai
  appearance: null
synonyms:
  held_out_share: 0.0 # as in the paper; the novel classes' synonyms stay unseen
detector:
  kind: baron
  classifier: name
  strategy: curriculum
baron:
  backbone_weights: https://download.openmmlab.com/pretrain/third_party/resnet50_msra-5891d200.pth
  caffe_style: true
  batches_per_step: 6 # the paper's batch of 12
