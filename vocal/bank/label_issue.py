"""An example that is probably wrong."""

from typing import NamedTuple


class LabelIssue(NamedTuple):
    name: str  # of the class that it was given for
    example: str  # its `Example.label`
    likelier: str | None  # the class that it looks like instead
    unlike_words: bool = False  # whether alignment alone doubts it

    def __str__(self) -> str:
        cause = f"looks like {self.likelier}" if self.likelier else "looks like none of the others"
        if self.unlike_words:
            cause = "fits the class's words far worse than the others do"
        return f"{self.name}: the example {self.example} {cause}, and counts for less"
