"""The static checker: rules over a model of the candidate. Nothing in a candidate is ever run."""

from kprobe.lint.examination import Examination, examine

__all__ = ["Examination", "examine"]
