"""Measurements that docs/results.md reports. Run each as `./run python -m benchmarks.NAME`."""
