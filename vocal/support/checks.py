"""Checks that run before slow work. One that fails raises `VocalError`."""

from collections.abc import Callable

from vocal.support.errors import VocalError

Check = Callable[[], object]


def under(key: str, check: Callable[..., object], *arguments: object) -> Check:
    """A check whose message does not name its key by itself."""

    def named() -> None:
        try:
            check(*arguments)
        except VocalError as error:
            raise VocalError(f"{key}: {error}") from None

    return named
