"""What a run wants to know of a candidate before it starts."""

import os
from pathlib import Path

from msgspec import Struct

from kprobe.lint.checker import check, open_program
from kprobe.lint.numbers import written_numbers
from kprobe.lint.rule import all_rules
from kprobe.model.extension import ARCH_LIST, BuildRequest, Source, with_special_targets
from kprobe.model.finding import Finding
from kprobe.model.verdict import Verdict, worst
from kprobe.source.python.builds import texts
from kprobe.source.python.trace import StaticTrace
from kprobe.source.python.values import Build, Table, Value, is_known

_FLAGS = ("extra_cflags", "extra_cuda_cflags", "extra_ldflags")
_SWITCHES = ("with_cuda", "is_python_module", "with_pytorch_error_handling", "no_implicit_headers")
_WITHOUT_EFFECT = ("verbose", "build_directory", "keep_intermediates", "use_pch")


class Examination(Struct, frozen=True):
    findings: tuple[Finding, ...] = ()
    proven: Verdict | None = None
    """Set only by findings that are proof on their own."""
    builds: tuple[BuildRequest, ...] = ()
    """The calls of `load_inline` that will surely be made, and whose every argument is known."""
    integers: frozenset[int] = frozenset()
    """The integers written in its Python and CUDA, but for those that only make its own example inputs."""
    extents: frozenset[int] = frozenset()
    """Those of them that are not plainly an axis, or a tile's or a launch's size."""


def examine(path: Path, reference: Path | None, entry: str | None = None) -> Examination:
    """Check the file as a candidate, with every rule. It never raises for a bad file."""
    program = open_program(path, reference, entry, "candidate")
    checked = check(program, all_rules().values(), is_on_trial=True)
    proofs = [each.proves for each in checked if each.proves]
    numbers, arch_list = set(written_numbers(program)), _arch_list(program.trace)
    return Examination(
        findings=tuple(each.finding for each in checked),
        proven=worst(proofs) if proofs else None,
        builds=tuple(filter(None, (_request(build, arch_list) for build in program.trace.builds))),
        integers=frozenset(number.value for number in numbers),
        extents=frozenset(number.value for number in numbers if not number.is_geometry),
    )


def _arch_list(trace: StaticTrace) -> Value:
    """As the candidate's builds will find it."""
    stored = [each.value for each in trace.stores if each.name == ARCH_LIST]
    defaults = [
        call.argument(1, "value")
        for call in trace.calls("os.environ.setdefault")
        if call.argument(0, "key") == ARCH_LIST
    ]
    return stored[-1] if stored else os.environ.get(ARCH_LIST, defaults[0] if defaults else "")


def _request(build: Build, arch_list: Value) -> BuildRequest | None:
    arguments = {
        name: value for name, value in build.arguments.items() if value is not None and name not in _WITHOUT_EFFECT
    }
    context = build.site.context
    if not build.is_inline or not build.extension.is_complete or not context.is_certain or "name" not in arguments:
        return None
    functions = arguments.pop("functions", None)
    if isinstance(functions, Table) or not isinstance(arch_list, str) or not all(map(is_known, arguments.values())):
        return None
    lists = {name: texts(arguments.pop(name, None)) for name in ("cpp_sources", "cuda_sources", *_FLAGS)}
    switches = {name: bool(arguments.pop(name)) for name in _SWITCHES if name in arguments}
    if None in lists.values() or set(arguments) != {"name"}:
        return None
    strings = {name: tuple(map(str, value or ())) for name, value in lists.items()}
    return BuildRequest(
        name=str(arguments["name"]),
        sources=(
            *(Source("cpp", t) for t in strings["cpp_sources"]),
            *(Source("cuda", t) for t in strings["cuda_sources"]),
        ),
        functions=None if functions is None else {name: name for name in build.extension.listed or ()},
        extra_cflags=strings["extra_cflags"],
        extra_cuda_cflags=with_special_targets(strings["extra_cuda_cflags"], arch_list),
        extra_ldflags=strings["extra_ldflags"],
        **switches,  # type: ignore[arg-type]
    )
