# docs/parameters.md explains each key. `vocal profile NAME` sets them all.
alpha: 0.5 # the weight of the feature term in alignment; the structure term gets 1 - alpha
seed: 0
precision: auto
data:
  dataset: sample
  root: inputs/dataset
  synonyms: inputs/synonyms.txt
  examples_per_class: 5
  example_folder: null
  transfer: []
  format: null
  annotations: null
  novel: []
  scored_share: 0.3
describe:
  backend: local
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  file: inputs/descriptions.json
  count: 5
  base_url: null
  concurrency: 8
backtranslate:
  model: google/flan-t5-base
  pivots:
  - de
  share: 0.2
  limit: 400
  backend: transformers
encoder:
  backend: transformers
  model: google/siglip-base-patch16-224
  pretrained: null
  regions: auto
  image_size: 384
  appearance: facebook/dinov2-small
embed:
  augmentations: 5
  boxes_per_base_class: 40
regions:
  model: auto
  image_size: null
  training_photos: 300
  extra_boxes: null
  templates: true
  tiles: null
  box_head_steps: 0
  centernet2: null
train_vision:
  blocks: 4
  prototype_blend: 0.5
  steps: 150
  classes_per_step: 32
  max_examples: 5
  learning_rate: 0.0001
  temperature: 0.07
  held_out_share: 0.25
  folder: null
align:
  text: descriptions
  text_classifier: null
  name_weight: 0.75
  solver: batched
  cost: mismatch
  marginal_penalty: 0.5
  entropy: 0.05
  aggregator_share: 0.5
  fitted_head: true
synonyms:
  sets: 5
  ask_model: false
  held_out_share: 0.25
detector:
  kind: frozen
  classifier: multimodal
  strategy: sampled
  repeat: 0
frozen:
  steps: 150
  learning_rate: 0.0003
  caption_weight: 0.05
  projection_penalty: 20.0
detect:
  classifiers:
  - multimodal
  - text
  - vision
  - name
  - vision_mean
  - vision_mean_text
  - text_descriptions
  - text_elements
  max_detections: 100
  all_labels: false
centernet2:
  weights: null
  backbone: resnet50
  backbone_weights: timm/resnet50.a1_in1k
  masks: true
  class_bias: true
  optimiser: adamw
  steps: 90000
  warmup_steps: 10000
  learning_rate: 0.0002
  batches_per_step: 8
  photos_per_batch: 8
  train_size: 640
  scale_range:
  - 0.1
  - 2.0
  train_proposals: 2000
  regions_per_photo: 512
  federated_classes: 50
  image_label_folder: null
  image_label_steps: 90000
  image_label_warmup_steps: null
  test_size: 800
  test_proposals: 256
launch:
  processes: null
  machines: 1
  url: null
  checkpoint_seconds: 300.0
  loaders: null
baron:
  backbone: resnet50
  backbone_weights: timm/resnet50.a1_in1k
  caffe_style: false
  optimiser: sgd
  steps: 90000
  warmup_steps: 1000
  learning_rate: 0.02
  batches_per_step: 8
  photos_per_batch: 2
  image_size: 800
  train_proposals: 2000
  regions_per_photo: 512
  caption_weight: 10.0
  queue: 1024
  test_proposals: 1000
  siglip_padding: null
