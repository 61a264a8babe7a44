"""Random draws that depend only on what they are for, so that adding a class changes no other's."""

import zlib


def seed_for(seed: int, *purpose: object) -> int:
    return zlib.crc32(repr((seed, *purpose)).encode())
