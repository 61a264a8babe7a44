# Each stage's deps are its inputs, then its script and the library code that the script imports.
stages:
  check:
    cmd: python -m stages.check
    deps: [
           stages/check.py, stages/artifacts.py, vocal/formats/datasets, vocal/detectors/detectron/availability.py,
           vocal/encoders/towers.py, vocal/language/backtranslate.py, vocal/language/description_file.py,
           vocal/language/elements.py, vocal/language/fairseq_environment.yml,
           vocal/language/fairseq_model.py, vocal/language/fairseq_worker.py, vocal/language/openai_model.py,
           vocal/params.py, vocal/project/params_file.py, vocal/project/check.py, vocal/support, vocal/classes.py]
    params: [params.yaml: null]
    outs: [data/checked.txt]

  data:
    cmd: python -m stages.data
    deps: [data/checked.txt, "${data.root}",
           stages/data.py, stages/artifacts.py, vocal/formats/datasets, vocal/params.py, vocal/project/params_file.py,
           vocal/support, vocal/classes.py]
    params: [seed, data.dataset, data.root, data.transfer, data.examples_per_class, data.format,
             data.annotations, data.novel, data.scored_share]
    outs: [data/classes.parquet, data/images.parquet, data/captions.parquet, data/examples.parquet,
           data/training_boxes.parquet, data/scored_boxes.parquet]

  synonyms:
    cmd: python -m stages.synonyms
    deps: [data/classes.parquet, "${data.synonyms}",
           stages/synonyms.py, stages/artifacts.py, vocal/language/generation.py,
           vocal/language/local_model.py, vocal/language/openai_model.py, vocal/language/other_names.py,
           vocal/language/prompts.py, vocal/params.py, vocal/project/params_file.py, vocal/support, vocal/language/synonyms.py,
           vocal/classes.py]
    params: [seed, precision, describe, synonyms.ask_model, synonyms.held_out_share]
    outs: [data/vocabulary.parquet]

  describe:
    cmd: python -m stages.describe
    deps: [data/vocabulary.parquet, "${describe.file}",
           stages/describe.py, stages/artifacts.py, vocal/language/describe.py,
           vocal/language/description_file.py, vocal/language/elements.py, vocal/language/generation.py,
           vocal/language/local_model.py, vocal/language/openai_model.py, vocal/language/prompts.py,
           vocal/params.py, vocal/project/params_file.py, vocal/support, vocal/classes.py]
    params: [precision, describe]
    outs: [data/descriptions.parquet]

  backtranslate:
    cmd: python -m stages.backtranslate
    deps: [data/vocabulary.parquet, data/captions.parquet, data/descriptions.parquet,
           stages/backtranslate.py, stages/artifacts.py, vocal/language/backtranslate.py,
           vocal/language/elements.py, vocal/language/fairseq_environment.yml,
           vocal/language/fairseq_model.py, vocal/language/fairseq_worker.py, vocal/language/generation.py,
           vocal/language/mentions.py, vocal/language/translators.py, vocal/params.py, vocal/project/params_file.py,
           vocal/support, vocal/classes.py]
    params: [seed, precision, backtranslate]
    outs: [data/backtranslated/captions.parquet, data/backtranslated/descriptions.parquet,
           data/backtranslated/mentions.parquet]

  embed:
    cmd: python -m stages.embed
    deps: [data/vocabulary.parquet, data/images.parquet, data/examples.parquet, data/training_boxes.parquet,
           data/backtranslated/descriptions.parquet,
           stages/embed.py, stages/artifacts.py, vocal/bank/embed.py, vocal/bank/embeddings.py,
           vocal/formats/datasets/corners.py, vocal/formats/datasets/split.py, vocal/formats/datasets/tables.py, vocal/encoders,
           vocal/language/common_nouns.py, vocal/language/common_nouns.txt, vocal/language/prompts.py,
           vocal/params.py, vocal/project/params_file.py, vocal/support, vocal/classes.py]
    params: [seed, precision, encoder, embed, detector.kind, baron.siglip_padding]
    outs: [data/embeddings.pt, data/instances.pt]

  train_boxes:
    cmd: python -m stages.train_boxes
    deps: [data/images.parquet, data/training_boxes.parquet,
           stages/train_boxes.py, stages/artifacts.py, vocal/formats/datasets/corners.py, vocal/formats/datasets/split.py,
           vocal/formats/datasets/tables.py, vocal/detectors/frozen/box_head.py, vocal/detectors/frozen/box_head.pt,
           vocal/detectors/frozen/box_head_photos.py, vocal/detectors/frozen/detr.py,
           vocal/detectors/frozen/int8_backbone.py, vocal/detectors/frozen/int8_ranges.json,
           vocal/detectors/frozen/train_box_head.py, vocal/encoders/int8.py, vocal/encoders/tensor_cache.py,
           vocal/params.py, vocal/project/params_file.py, vocal/support, vocal/classes.py]
    params: [seed, precision, regions.model, regions.image_size, regions.training_photos,
             regions.box_head_steps, detector.kind]
    outs: [data/box_head.pt]

  regions:
    cmd: python -m stages.regions
    deps: [data/classes.parquet, data/images.parquet, data/examples.parquet, data/box_head.pt,
           stages/regions.py, stages/artifacts.py, vocal/formats/datasets/split.py, vocal/formats/datasets/tables.py,
           vocal/formats/datasets/corners.py, vocal/bank/bank.py, vocal/detectors/frozen/box_head.py,
           vocal/formats/datasets/download.py, vocal/detectors/detectron/availability.py, vocal/detectors/detectron/centernet2/cascade.py,
           vocal/detectors/detectron/centernet2/checkpoints.py, vocal/detectors/detectron/centernet2/model.py,
           vocal/detectors/detectron/centernet2/proposal_source.py, vocal/detectors/detectron/centernet2/proposals.py,
           vocal/detectors/detectron/resnet.py, vocal/detectors/detectron/views.py, vocal/detectors/detectron/weights.py,
           vocal/detectors/frozen/detr.py, vocal/detectors/frozen/extract.py, vocal/detectors/frozen/features.py,
           vocal/detectors/frozen/int8_backbone.py, vocal/detectors/frozen/int8_ranges.json,
           vocal/detectors/frozen/proposals.py, vocal/detectors/frozen/templates.py, vocal/encoders,
           vocal/params.py, vocal/project/params_file.py, vocal/support, vocal/classes.py]
    params: [seed, precision, encoder, regions, detector.kind]
    outs: [data/templates.pt, data/training_regions.pt, data/scored_regions.pt]

  train_vision:
    cmd: python -m stages.train_vision
    deps: [data/vocabulary.parquet, data/instances.pt,
           stages/train_vision.py, stages/artifacts.py, vocal/bank/aggregator.py,
           vocal/bank/embeddings.py, vocal/bank/folder_instances.py,
           vocal/bank/instances.py, vocal/bank/train_vision.py, vocal/formats/datasets/download.py,
           vocal/formats/datasets/image_folder.py, vocal/encoders, vocal/params.py, vocal/project/params_file.py,
           vocal/support, vocal/classes.py]
    params: [seed, precision, encoder, train_vision, detector.kind]
    outs: [data/aggregator.pt, reports/plots/vision_loss.json]

  align:
    cmd: python -m stages.align
    deps: [data/vocabulary.parquet, data/embeddings.pt, data/aggregator.pt, data/templates.pt,
           stages/align.py, stages/artifacts.py, vocal/bank/aggregator.py, vocal/bank/align.py,
           vocal/bank/bank.py, vocal/bank/embeddings.py, vocal/bank/text.py,
           vocal/bank/transport.py, vocal/params.py, vocal/project/params_file.py, vocal/support,
           vocal/language/synonyms.py, vocal/classes.py]
    params: [seed, alpha, align, synonyms.sets]
    outs: [data/bank.pt, data/enriched_bank.pt, data/synonym_banks]

  train_detector:
    cmd: python -m stages.train_detector
    deps: [data/vocabulary.parquet, data/training_boxes.parquet, data/examples.parquet, data/bank.pt,
           data/enriched_bank.pt, data/backtranslated/mentions.parquet, data/backtranslated/captions.parquet,
           data/embeddings.pt, data/training_regions.pt, data/images.parquet, data/box_head.pt,
           stages/train_detector.py, stages/artifacts.py, vocal/bank/bank.py,
           vocal/bank/embeddings.py, vocal/formats/datasets/corners.py, vocal/formats/datasets/download.py,
           vocal/formats/datasets/image_folder.py, vocal/formats/datasets/split.py, vocal/formats/datasets/tables.py,
           vocal/detectors/detectron/baron, vocal/detectors/detectron/centernet2, vocal/detectors/curriculum.py,
           vocal/detectors/frozen/box_head.py, vocal/detectors/frozen/detr.py,
           vocal/detectors/frozen/features.py, vocal/detectors/frozen/head.py,
           vocal/detectors/frozen/int8_backbone.py, vocal/encoders/int8.py,
           vocal/detectors/frozen/targets.py, vocal/detectors/frozen/train.py, vocal/detectors/detectron,
           vocal/encoders/tensor_cache.py, vocal/encoders/text_stacks.py, vocal/encoders/towers.py,
           vocal/encoders/word_reader.py, vocal/params.py, vocal/project/params_file.py, vocal/support,
           vocal/classes.py]
    params: [seed, precision, encoder, regions, detector, frozen, centernet2, baron]
    outs: [data/detector.pt, reports/plots/detector_loss.json]

  detect:
    cmd: python -m stages.detect
    deps: [data/vocabulary.parquet, data/images.parquet, data/scored_regions.pt, data/detector.pt,
           data/bank.pt, data/synonym_banks,
           stages/detect.py, stages/artifacts.py, vocal/bank/bank.py, vocal/formats/datasets/download.py,
           vocal/formats/datasets/tables.py, vocal/detectors/detectron/baron/bags.py, vocal/detectors/detectron/baron/detector.py,
           vocal/detectors/detectron/baron/model.py, vocal/detectors/detectron/baron/proposals.py,
           vocal/detectors/detectron/centernet2/cascade.py, vocal/detectors/detectron/centernet2/checkpoints.py,
           vocal/detectors/detectron/centernet2/detector.py, vocal/detectors/detectron/centernet2/model.py,
           vocal/detectors/detectron/centernet2/proposals.py, vocal/detectors/detect.py, vocal/detectors/detect_all.py,
           vocal/detectors/frozen/detector.py, vocal/detectors/frozen/features.py,
           vocal/detectors/frozen/head.py, vocal/detectors/protocol.py, vocal/detectors/detectron/launch.py,
           vocal/detectors/detectron/photos.py, vocal/detectors/detectron/resnet.py, vocal/detectors/detectron/views.py,
           vocal/detectors/detectron/weights.py, vocal/detectors/runs.py, vocal/encoders/tensor_cache.py,
           vocal/encoders/text_stacks.py, vocal/encoders/towers.py, vocal/encoders/word_reader.py,
           vocal/params.py, vocal/project/params_file.py, vocal/support, vocal/language/synonyms.py, vocal/classes.py]
    params: [precision, encoder, detect, detector.kind, centernet2.test_size, centernet2.test_proposals,
             baron.siglip_padding, baron.image_size, baron.test_proposals]
    outs: [data/detections]

  evaluate:
    cmd: python -m stages.evaluate
    deps: [data/vocabulary.parquet, data/images.parquet, data/scored_boxes.parquet, data/examples.parquet,
           data/detections,
           stages/evaluate.py, stages/artifacts.py, vocal/formats/datasets/tables.py, vocal/detectors/runs.py,
           vocal/evaluation, vocal/support, vocal/classes.py]
    outs: [data/class_ap.parquet]

  report:
    cmd: python -m stages.report
    deps: [data/vocabulary.parquet, data/images.parquet, data/class_ap.parquet, data/bank.pt,
           data/synonym_banks, data/backtranslated/mentions.parquet,
           stages/report.py, stages/artifacts.py, vocal/bank/bank.py, vocal/language/mentions.py,
           vocal/params.py, vocal/project/params_file.py, vocal/report, vocal/support, vocal/language/synonyms.py,
           vocal/classes.py]
    params: [detector, detect.classifiers, centernet2.steps, centernet2.image_label_folder,
             centernet2.image_label_steps]
    outs:
      - reports/summary.md: {cache: false}
      - reports/classes.json: {cache: false}
      - reports/plots/classifiers.json
      - reports/plots/classes.json
      - reports/plots/synonyms.json
    metrics:
      - reports/metrics.json: {cache: false}

  page:
    cmd: python -m stages.page
    deps: [reports/metrics.json, reports/classes.json, data/vocabulary.parquet, data/images.parquet,
           data/examples.parquet, data/scored_boxes.parquet, data/bank.pt, data/detections,
           stages/page.py, stages/artifacts.py, vocal/bank/bank.py, vocal/formats/datasets/corners.py,
           vocal/formats/datasets/tables.py, vocal/detectors/runs.py, vocal/evaluation/examples.py, vocal/params.py,
           vocal/project/params_file.py, vocal/report, vocal/support, vocal/language/synonyms.py, vocal/classes.py]
    params: [detector, centernet2.steps, centernet2.image_label_folder, centernet2.image_label_steps]
    outs: [reports/report.html]

plots:
  - reports/plots/classifiers.json:
      {title: AP50 by classifier, template: bar_horizontal_sorted, x: AP50, y: classifier}
  - reports/plots/classes.json:
      {title: AP50 by class, template: bar_horizontal_sorted, x: AP50, y: name}
  - reports/plots/synonyms.json:
      {title: AP50 under names and synonym sets, template: bar_horizontal, x: AP50, y: wording}
  - reports/plots/vision_loss.json:
      {title: Vision classifier, x: step, y: [training_loss, held_out_loss], y_label: InfoNCE}
  - reports/plots/detector_loss.json:
      {title: Detector, x: step, y: loss}
