"""One classifier a class, from text, from examples, and from both."""
