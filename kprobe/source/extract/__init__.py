"""Find the candidate, and its reference, in what a model wrote: a reply, a transcript or JSON Lines."""

from kprobe.source.extract.extracted import Extracted, Obstacle
from kprobe.source.extract.files import SUFFIXES, extract, extract_text
from kprobe.source.extract.records import Fields

__all__ = ["SUFFIXES", "Extracted", "Fields", "Obstacle", "extract", "extract_text"]
