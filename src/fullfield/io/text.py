"""Bytes to text."""

import logging
from pathlib import Path
from typing import Any

from fullfield.messages import FullfieldError

# It would warn of bytes that are no text; callers say so in their own words.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


HEAD_BYTES = 2**16


def _decoded(data: bytes) -> Any:
    """By the byte-order mark, else as UTF-8, else as Windows-1252."""
    # Statistical detectors take short tables with one "°" or "ü" for Chinese; this order is fixed.
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])


def decode(data: bytes) -> str:
    return _decoded(data).unicode_markup or ""


def encoding_of(path: Path) -> str | None:
    """Going by its head, for a file that is parsed from disk and not held as text."""
    with path.open("rb") as file:
        return _decoded(file.read(HEAD_BYTES)).original_encoding


def read_text(path: str | Path) -> str:
    """The file's text, with every line ending in a plain newline."""
    try:
        text = decode(Path(path).read_bytes())
    except OSError as error:
        raise FullfieldError(f"Cannot read {path}: {error.strerror}.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
