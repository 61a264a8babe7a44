# The first paper's experiment. It needs GPUs, a key and ImageNet: `vocal check` lists what is missing.
# docs/papers.md lists where it departs from the paper.
data:
  dataset: lvis
  transfer: [coco, objects365]
  example_folder: $VOCAL_DATA/imagenet_lvis # 128 rare classes have fewer than five boxes
describe:
  backend: openai
  model: gpt-4.1-mini # the paper's GPT-3 is retired
backtranslate:
  backend: fairseq
  model: transformer.wmt19.{source}-{target}.single_model
  pivots: [] # the paper has five descriptions a class; each pivot would add five paraphrases
  share: 1.0
  limit: null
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
  text: descriptions # Eq. 6 and 7
  text_classifier: elements # Eq. 2
  name_weight: 0.0
  aggregator_share: 1.0
  cost: distance
  marginal_penalty: 0.05
detector:
  kind: centernet2
  strategy: names
centernet2:
  optimiser: adam
  warmup_steps: 1000
  image_label_warmup_steps: 1000
  backbone_weights: https://miil-public-eu.oss-eu-central-1.aliyuncs.com/model-zoo/ImageNet_21K_P/models/resnet50_miil_21k.pth
  image_label_folder: $VOCAL_DATA/imagenet_lvis
detect:
  classifiers: [multimodal, text, vision, name, vision_mean, vision_mean_text]
  max_detections: 300
