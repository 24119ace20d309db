import ast
import re
from pathlib import Path

import pytest

import kprobe
from kprobe.source.extract import extract_text

CERTAIN = '''\
import torch
SOURCE = """
if (x):
"""
@triton.jit
def kernel(x, n):
    i = tl.program_id(0)
    tl.store(x + i, n)
def launch(x):
    def grid(meta):
        return (1,)
    kernel[grid](
        x, 3  # (
    )
    return x
class ModelNew(torch.nn.Module):
    """Text."""
    def __init__(self, size):
        twice = 2
        self.size = size * twice
    @staticmethod
    def helper(y):
        try:
            return y.cuda()
        except RuntimeError:
            return y
    def forward(self, x):
        # Check first.
        if not x.is_cuda: raise ValueError("cpu")
        if x.dim() == 1:
            return x
        elif x.dim() == 2:
            raise ValueError("two")
        for _ in range(2):
            x = launch(x)
        return x
size = 4
def get_inputs():
    return [torch.rand(size)]
'''
AMBIGUOUS = """\
class ModelNew:
    def forward(self, x):
        if x.dim() == 1:
            x = x[None]
        x = x * 2
        return x
"""


def flattened(code, remains):
    return re.sub(r"(?m)^ +", remains, code)


def read(code):
    (found,) = extract_text(f"Here:\n```python\n{code}```\n")
    return found


@pytest.mark.parametrize("remains", ["", " "])
def test_the_only_reading_is_restored(remains):
    found = read(flattened(CERTAIN, remains))
    assert (found.candidate, found.obstacle) == (CERTAIN, None)
    assert "restored" in found.notes[-1]
    assert found.position(8, 5) == (10, 1 + len(remains))


@pytest.mark.parametrize("remains", ["", " "])
def test_the_ambiguous_line_is_named(remains):
    found = read(flattened(AMBIGUOUS, remains))
    assert (found.obstacle.kind, found.obstacle.line, found.obstacle.column) == ("ambiguous", 7, 1 + len(remains))
    assert "`x = x * 2` may or may not belong to `if x.dim() == 1:`" in found.obstacle.message
    assert ast.parse(found.candidate)


def test_a_syntax_error_is_one_under_every_reading():
    found = read(flattened(AMBIGUOUS, " ") + "x = = 1\n")
    assert found.obstacle is None
    with pytest.raises(SyntaxError) as error:
        ast.parse(found.candidate)
    assert error.value.lineno == 7


def test_a_slip_of_the_models_own_is_not_mended():
    code = AMBIGUOUS.replace("            x = x[None]", "        x = x[None]")
    assert read(code).candidate == code


def test_endless_nesting_is_given_up_on():
    code = "class ModelNew:\ndef f(self):\n" + "if a:\nb\nfor c in d:\ne\nwith f:\ng\n" * 200 + "except:\npass\n"
    found = read(code)
    assert found.candidate == code and "too many ways" in found.obstacle.message


def test_real_code_is_never_restored_wrongly():
    def shape(code):
        return [(node.lineno, node.end_lineno) for node in ast.walk(ast.parse(code)) if isinstance(node, ast.stmt)]

    certain = 0
    for path in sorted(Path(kprobe.__file__).parent.glob("model/*.py")):
        code = path.read_text()
        found = read(flattened(code, " "))
        if found.obstacle is None:
            certain += 1
            assert shape(found.candidate) == shape(code), path
    assert certain > 3
