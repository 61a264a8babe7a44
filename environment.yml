# The compiled part of the CPU environment. `./run` adds the rest with pip, pinned by constraints.txt.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - detectron2=0.6=cpu*
  - pytorch=2.10
  - torchvision=0.25
  - pip
