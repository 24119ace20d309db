"""The language of a file, by its suffix."""

from typing import Literal

Language = Literal["python", "cuda", "c++", "c", "ptx"]

LANGUAGES: dict[str, Language] = {
    ".py": "python",
    ".cu": "cuda",
    ".cuh": "cuda",
    ".cpp": "c++",
    ".cc": "c++",
    ".cxx": "c++",
    ".h": "c++",
    ".hh": "c++",
    ".hpp": "c++",
    ".hxx": "c++",
    ".inc": "c++",
    ".inl": "c++",
    ".ipp": "c++",
    ".tpp": "c++",
    ".c": "c",
    ".ptx": "ptx",
}

NATIVE_SUFFIXES = tuple(suffix for suffix, language in LANGUAGES.items() if language != "python")
"""Of the sources and headers that a compiler reads."""
