"""The default detector: OWL-ViT's proposals, frozen features, and heads that are fitted on the examples."""
