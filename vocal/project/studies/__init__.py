"""Sets of DVC experiments that make one table of a paper."""
