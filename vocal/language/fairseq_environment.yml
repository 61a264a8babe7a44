# fairseq does not run on current Python, so it gets this environment, built when it is first chosen.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.10
  - fairseq=0.12.3
  - pytorch=2.10
  - sacremoses
  - cython
  - pip
