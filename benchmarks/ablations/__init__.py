"""The first paper's ablations, on the artifacts of a finished `frozen` run."""
