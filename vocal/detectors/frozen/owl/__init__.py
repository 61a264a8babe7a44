"""`frozen` on OWL-ViT's boxes, with a head for each class that is fitted on its examples. The default."""
