"""Which symbols a unit's headers provide."""

import re
from functools import lru_cache
from typing import Literal

from kprobe.lint.tables import words
from kprobe.lint.tables.features import FEATURES, Feature
from kprobe.source.cuda.tree import Unit

_SYMBOLS = re.compile("|".join(f"({feature.symbols})" for feature in FEATURES))


@lru_cache(maxsize=4096)
def feature_of(name: str) -> Feature | None:
    match = _SYMBOLS.fullmatch(name)
    return FEATURES[match.lastindex - 1] if match and match.lastindex else None


def feature_in(unit: Unit, name: str) -> Feature | None:
    """As `feature_of`, through the unit's aliases of namespaces."""
    root, separator, rest = name.partition("::")
    if root in unit.declared and root not in unit.aliases:
        return None
    return feature_of(unit.aliases.get(root, root) + separator + rest)


def knows_all_headers(unit: Unit) -> bool:
    """A header that is not in the table may provide anything."""
    known = words("headers", "known", "headers")
    return all(include.header in known for include in unit.preprocessed.includes) and not unit.has_forced_headers


def supply(unit: Unit, feature: Feature, offset: int) -> Literal["always", "sometimes", "never"]:
    """Whether the headers included before that offset provide the feature."""
    included = {*unit.implicit_headers, *(i.header for i in unit.preprocessed.includes if i.offset <= offset)}
    if feature.header in included:
        return "always"
    if included.isdisjoint(words("headers", "cuda" if unit.is_cuda else "cpp", feature.witness)):
        return "never"
    return "sometimes" if feature.portable and included.isdisjoint(feature.portable) else "always"
