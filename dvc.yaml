# A stage's deps are its script, the fingerprint of the library code that it imports, and its inputs.
stages:
  check:
    cmd: python -m stages.check
    deps: [stages/check.py]
    params: [params.yaml: null]
    outs: [data/checked.txt]

  code:
    cmd: python -m stages.code
    deps: [data/checked.txt, stages, vocal]
    params: [detector.kind, regions.model, regions.box_head_steps, regions.centernet2]
    outs: [data/code]

  data:
    cmd: python -m stages.data
    deps: [stages/data.py, data/code/data.txt, "${data.root}"]
    params: [seed, data]
    outs: [data/classes.parquet, data/images.parquet, data/captions.parquet, data/examples.parquet,
           data/training_boxes.parquet, data/scored_boxes.parquet]

  synonyms:
    cmd: python -m stages.synonyms
    deps: [stages/synonyms.py, data/code/synonyms.txt, data/classes.parquet, "${data.synonyms}"]
    params: [seed, precision, describe, synonyms.ask_model, synonyms.held_out_share]
    outs: [data/vocabulary.parquet]

  describe:
    cmd: python -m stages.describe
    deps: [stages/describe.py, data/code/describe.txt, data/vocabulary.parquet, "${describe.file}"]
    params: [precision, describe]
    outs: [data/descriptions.parquet]

  backtranslate:
    cmd: python -m stages.backtranslate
    deps: [stages/backtranslate.py, data/code/backtranslate.txt, data/vocabulary.parquet,
           data/captions.parquet, data/descriptions.parquet]
    params: [seed, precision, backtranslate]
    outs: [data/backtranslated/captions.parquet, data/backtranslated/descriptions.parquet,
           data/backtranslated/mentions.parquet]

  embed:
    cmd: python -m stages.embed
    deps: [stages/embed.py, data/code/embed.txt, data/vocabulary.parquet, data/images.parquet,
           data/examples.parquet, data/training_boxes.parquet, data/backtranslated/descriptions.parquet]
    params: [seed, precision, encoder, embed, detector.kind, baron.siglip_padding, regions.model,
             regions.box_head_steps, regions.centernet2]
    outs: [data/embeddings.pt, data/instances.pt]

  train_boxes:
    cmd: python -m stages.train_boxes
    deps: [stages/train_boxes.py, data/code/train_boxes.txt, data/images.parquet, data/training_boxes.parquet]
    params: [seed, precision, regions.model, regions.image_size, regions.training_photos,
             regions.box_head_steps, regions.centernet2, detector.kind]
    outs: [data/box_head.pt]

  regions:
    cmd: python -m stages.regions
    deps: [stages/regions.py, data/code/regions.txt, data/classes.parquet, data/images.parquet,
           data/examples.parquet, data/box_head.pt]
    params: [seed, precision, encoder, regions, detector.kind]
    outs: [data/support.pt, data/training_regions.pt]

  train_vision:
    cmd: python -m stages.train_vision
    deps: [stages/train_vision.py, data/code/train_vision.txt, data/vocabulary.parquet, data/instances.pt]
    params: [seed, precision, encoder, train_vision, detector.kind, regions.model]
    outs: [data/aggregator.pt, reports/plots/vision_loss.json]

  align:
    cmd: python -m stages.align
    deps: [stages/align.py, data/code/align.txt, data/vocabulary.parquet, data/embeddings.pt,
           data/aggregator.pt, data/support.pt]
    params: [seed, alpha, align, synonyms.sets]
    outs: [data/bank.pt, data/enriched_bank.pt, data/synonym_banks, data/alignment.json]

  train_detector:
    cmd: python -m stages.train_detector
    deps: [stages/train_detector.py, data/code/train_detector.txt, data/vocabulary.parquet,
           data/training_boxes.parquet, data/examples.parquet, data/bank.pt, data/enriched_bank.pt,
           data/backtranslated/mentions.parquet, data/backtranslated/captions.parquet, data/embeddings.pt,
           data/training_regions.pt, data/images.parquet, data/box_head.pt,
           data/support.pt]
    params: [seed, precision, encoder, regions, detector, frozen, centernet2, baron]
    outs: [data/detector.pt, reports/plots/detector_loss.json]

  detect:
    cmd: python -m stages.detect
    deps: [stages/detect.py, data/code/detect.txt, data/vocabulary.parquet, data/images.parquet,
           data/detector.pt, data/bank.pt, data/synonym_banks]
    params: [precision, encoder, detect, detector.kind, centernet2.test_size, centernet2.test_proposals,
             baron.siglip_padding, baron.image_size, baron.test_proposals]
    outs: [data/detections]

  evaluate:
    cmd: python -m stages.evaluate
    deps: [stages/evaluate.py, data/code/evaluate.txt, data/vocabulary.parquet, data/images.parquet,
           data/scored_boxes.parquet, data/examples.parquet, data/detections]
    outs: [data/class_ap.parquet, data/resampled_ap.parquet]

  report:
    cmd: python -m stages.report
    deps: [stages/report.py, data/code/report.txt, data/vocabulary.parquet, data/images.parquet,
           data/class_ap.parquet, data/resampled_ap.parquet, data/alignment.json,
           data/backtranslated/mentions.parquet]
    params: [detector, regions.model, detect.classifiers, centernet2.steps, centernet2.image_label_folder,
             centernet2.image_label_steps, centernet2.weights]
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
    deps: [stages/page.py, data/code/page.txt, reports/metrics.json, reports/classes.json,
           data/vocabulary.parquet, data/images.parquet, data/examples.parquet, data/scored_boxes.parquet,
           data/alignment.json, data/detections]
    params: [detector, regions.model, centernet2.steps, centernet2.image_label_folder, centernet2.image_label_steps]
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
