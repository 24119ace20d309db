"""Which symbols a unit's headers provide."""

import re
from functools import lru_cache
from typing import Literal

from kprobe.lint.tables import words
from kprobe.lint.tables.features import FEATURES, Feature
from kprobe.source.cuda.tree import Unit

_SYMBOLS = re.compile("|".join(f"({feature.symbols})" for feature in FEATURES))
_NAMESPACED = (
    r"(?:cub|thrust|cuda|cooperative_groups)/.*|set|unordered_set|deque|list|queue|variant|string_view|iomanip"
)
_IN_NAMESPACES = re.compile(_NAMESPACED)
_WITHOUT_TORCH = re.compile(
    _NAMESPACED + r"|(?:cutlass|cute)/.*|[a-z_]+|cu(?:da|blas|rand|dnn|sparse|solver|fft)[A-Z_]\w*\.h"
)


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


def knows_all_headers(unit: Unit, feature: Feature | None = None) -> bool:
    """Whether the table can tell that the feature is missing; without one, that a global name is."""
    known = words("headers", "known", "headers")
    others = [include.header for include in unit.preprocessed.includes if include.header not in known]
    harmless: re.Pattern[str] | None = _IN_NAMESPACES
    if feature:
        harmless = _WITHOUT_TORCH if feature.header.startswith(("ATen/", "c10/", "torch/")) else None
    return not unit.has_forced_headers and all(harmless and harmless.fullmatch(header) for header in others)


def supply(unit: Unit, feature: Feature, offset: int) -> Literal["always", "sometimes", "never"]:
    """Whether the headers included before that offset provide the feature."""
    included = {*unit.implicit_headers, *(i.header for i in unit.preprocessed.includes if i.offset <= offset)}
    if feature.header in included:
        return "always"
    if included.isdisjoint(words("headers", "cuda" if unit.is_cuda else "cpp", feature.witness)):
        return "never"
    return "sometimes" if feature.portable and included.isdisjoint(feature.portable) else "always"
