"""Text about classes: descriptions, their elements, back-translation and mentions in captions."""
