"""Web and stream addresses, any part of which but the host may hold a key."""

import re

# Also as a `Path` leaves it, with one slash. After ^ it is a pattern that a message quotes.
_ADDRESS = re.compile(
    r"(?i)(?<![\w^])(?:([a-z][a-z0-9+]+)://|(https?|rt[ms]p[a-z]*|srt|udp|tcp|s?ftp|s3|gs):/)(\S+)"
)
_AUTHORITY = re.compile(r"(?:([^/?#]*)@)?(\[[0-9a-fA-F:.]+\]|[\w.-]*)(:(?:\d+|PORT)(?![^/?#]))?")


def user_and_host(rest: str) -> tuple[str, str, str]:
    """The user with any password, the host, and ":PORT", in what follows "://". Any of them may be empty.

    There is no host if a password with a "/", "?" or "#" could have ended the address's first part early.
    """
    found = _AUTHORITY.match(rest)
    assert found
    user, host, port = found.groups("")
    may_be_password = user or rest[found.end(2) :].startswith(":")
    if may_be_password and re.match("[^=]*@", rest[found.end(2) :]):
        return user, "", ""
    return user, host, port


def without_keys(text: str) -> str:
    """With each address cut down to its scheme, host and port."""

    def shown(found: re.Match[str]) -> str:
        rest = found[3].rstrip(".,:;'\")")  # the sentence's own marks
        _, host, port = user_and_host(rest)
        return f"{found[1] or found[2]}://{host}{port}{found[3][len(rest) :]}"

    return _ADDRESS.sub(shown, text)
