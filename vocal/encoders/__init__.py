"""Vision-language encoders behind one protocol."""
