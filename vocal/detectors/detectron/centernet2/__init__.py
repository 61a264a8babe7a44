"""CenterNet2 with a frozen classifier, as Detic and MM-OVOD use it. Tensor names follow their checkpoints."""
