# On top of the encoder and alignment of profiles/lvis.yaml. Each crop costs a pass of CLIP, hence the sizes.
data: {dataset: coco-mini, examples_per_class: 10}
describe: {backend: file}
backtranslate: {pivots: [de], share: 0.2}
embed: {augmentations: 1, boxes_per_base_class: 20}
regions: {model: facebook/detr-resnet-50, image_size: 512, training_photos: 200, extra_boxes: 0, templates: false}
synonyms: {held_out_share: 0.0}
detector: {strategy: names}
