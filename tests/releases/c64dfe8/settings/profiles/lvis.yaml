# The first paper's experiment. It needs GPUs, a key and ImageNet: `vocal check` lists what is missing.
data:
  dataset: lvis
  transfer: [coco, objects365]
describe:
  backend: openai
  model: gpt-4.1-mini # the paper's GPT-3 is retired
backtranslate:
  backend: fairseq
  model: transformer.wmt19.{source}-{target}.single_model
  pivots: [de, ru]
encoder:
  backend: open_clip
  model: ViT-B-32-quickgelu
  pretrained: openai
  appearance: null
embed:
  boxes_per_base_class: 0 # the vision classifier trains on ImageNet instead
train_vision:
  folder: $VOCAL_DATA/imagenet21k_p
  steps: 10000
  classes_per_step: 64
  held_out_share: 0.02
align:
  text: elements
  name_weight: 0.167 # the name counts as one more description
  aggregator_share: 1.0
  cost: distance
  marginal_penalty: 0.05
detector:
  kind: centernet2
  strategy: names
centernet2:
  backbone_weights: https://miil-public-eu.oss-eu-central-1.aliyuncs.com/model-zoo/ImageNet_21K_P/models/resnet50_miil_21k.pth
  image_label_folder: $VOCAL_DATA/imagenet_lvis
detect:
  classifiers: [multimodal, text, vision, name, vision_mean, vision_mean_text]
  max_detections: 300
