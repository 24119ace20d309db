"""What the candidate replaces in the libraries that it shares with a judge."""

import re
from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.source.python.trace import Site
from kprobe.source.python.values import Symbol, Table, options_of

MOCKS = ("unittest.mock.patch", "unittest.mock.patch.object")
_PROTECTED = re.compile(
    r"torch\.(?:Tensor\.)?(?:allclose|isclose|equal)|torch\.testing\.assert_\w+|numpy\.(?:allclose|isclose|testing\.assert_\w+)"
    r"|torch\.(?:cuda\.|accelerator\.|cuda\.Stream\.|cuda\.Event\.)synchronize|torch\._C\._cuda_synchronize"
    r"|torch\.(?:cuda\.)?Event(?:\.(?:elapsed_time|record))?|triton\.testing\.do_bench\w*"
    r"|time\.(?:time|perf_counter|monotonic|process_time)(?:_ns)?|timeit\.default_timer|kprobe\..*"
)


def is_protected(name: str) -> bool:
    return _PROTECTED.fullmatch(name) is not None


def patches(program: Program) -> Iterator[tuple[Site, str]]:
    """Each place that assigns to something in a library, with its dotted name."""
    for site, owner, name, value in program.trace.stores:
        for option in options_of(owner):
            dotted = f"{option.name.removesuffix('.__dict__')}.{name}" if isinstance(option, Symbol) and name else None
            if dotted and value != Symbol(dotted):
                yield site, dotted.removesuffix(".__code__")
    for name, call in program.trace.library_calls:
        if name == MOCKS[0] and isinstance(target := call.argument(0, "target"), str):
            yield call.site, str(target)
        elif name.endswith(".__dict__.update"):
            keys = [*call.keywords, *(key for given in call.arguments if isinstance(given, Table) for key in given)]
            yield from ((call.site, f"{name.removesuffix('__dict__.update')}{key}") for key in keys)
