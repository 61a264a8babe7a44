"""The small real-time detector that `vocal distill` trains."""
