"""Bytes to text, for every file that a person may have saved."""

from json import detect_encoding


def encoding_of(data: bytes) -> str:
    """UTF-8, unless a byte-order mark or null bytes say UTF-16 or UTF-32. The codec drops the mark."""
    return detect_encoding(data)


def decode(data: bytes, errors: str = "strict") -> str:
    return data.decode(encoding_of(data), errors)


def with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
