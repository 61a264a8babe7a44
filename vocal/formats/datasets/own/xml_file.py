"""Parsing a label file in XML."""

import re
from pathlib import Path
from xml.etree import ElementTree

import webencodings

from vocal.support.errors import VocalError
from vocal.support.files import read_bytes, read_text

_MAX_BYTES = 200 * 10**6  # CVAT keeps a whole dataset in one file
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.:-]+)""")


def read_xml(path: Path) -> ElementTree.Element:
    """In the encoding that it declares, with tags in lower case and without their namespaces."""
    content = read_bytes(path, _MAX_BYTES)
    try:
        if declared := _DECLARED.match(content):  # the parser itself knows no multi-byte encoding
            known = webencodings.lookup(name := declared[1].decode())
            text = content.decode(known.codec_info.name if known else name)
        else:
            text = read_text(path, _MAX_BYTES)
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise VocalError(f"{path}: not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root
