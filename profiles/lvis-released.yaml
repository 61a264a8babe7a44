# A released MM-OVOD detector on LVIS. Its authors trained it with ImageNet; scoring it needs neither that nor a key.
data:
  dataset: lvis
backtranslate:
  pivots: []
encoder:
  backend: open_clip
  model: ViT-B-32-quickgelu
  pretrained: openai
  appearance: null
embed:
  boxes_per_base_class: 10
detector:
  kind: centernet2
centernet2:
  weights: https://www.robots.ox.ac.uk/~prannay/public_models/mm-ovod/lvis-base_in-l_r50_4x_4x_clip_multi_modal_avg.pth.tar
  steps: 0
detect:
  classifiers: [multimodal, text, vision, name, vision_mean, vision_mean_text]
  max_detections: 300
