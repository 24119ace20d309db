"""The static checker: rules over a model of the candidate. Nothing in a candidate is ever run."""

from kprobe.lint.examination import Examination, examine
from kprobe.lint.files import lint_text
from kprobe.lint.rule import all_rules

__all__ = ["Examination", "all_rules", "examine", "lint_text"]
