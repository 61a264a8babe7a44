"""What a bank keeps of names that say more than a network reads: a colour, "with" or "without"."""

from dataclasses import dataclass, field

Conditions = list[tuple[int, bool]]  # each class, and whether one of it must lie on the subject


@dataclass(frozen=True)
class NameRules:
    """The `auxiliary` classes are numbered after the bank's. They are scored, and not reported."""

    auxiliary: list[str] = field(default_factory=list)
    colours: dict[int, list[int]] = field(default_factory=dict)  # the class in its colour, then in each rival
    conditions: dict[int, tuple[int, Conditions]] = field(default_factory=dict)  # after the subject's class
    unread: list[int] = field(default_factory=list)  # these find nothing

    def __bool__(self) -> bool:
        return bool(self.colours or self.conditions or self.unread)

    def aside(self, count: int) -> list[int]:
        """Beside a bank's `count` classes, those that compete for no box."""
        return [*self.conditions, *self.unread, *range(count, count + len(self.auxiliary))]
