"""A package with a `CUDAExtension`, gated from its own sources without a GPU."""

import shutil
import sys
from types import ModuleType

import pytest

from kprobe.build.toolchain import Toolchain
from kprobe.model.modules import PlacedModules
from kprobe.model.store import RunStore
from tests.conftest import ROOT
from tests.libraries.test_tutorial import shell

SETTINGS = """
[tool.kprobe.operators.both]
call = "lambda a, b: tinyops.rms_norm(tinyops.swiglu(a, b), b[0].contiguous(), 1e-6)"
reference = "lambda a, b: F.rms_norm(F.silu(a) * b, a.shape[1:], b[0], 1e-6)"
inputs = "randn(rows, width), randn(rows, width)"
sizes = { rows = 4, width = 40 }
"""
FAULT = """if (i == 1 << 30) {
        out[0] = __sinf(value[1]);
    }
    if (i < count) out[i] = 1.5f + """


@pytest.mark.skipif(Toolchain.find().cuda is None, reason="needs nvcc")
def test_the_gate_points_at_the_edited_kernel_and_lines_are_covered(tmp_path):
    folder = shutil.copytree(ROOT / "examples/package", tmp_path / "package")
    (folder / "pyproject.toml").write_text(SETTINGS)
    shell(folder, "rm -r candidates references; git init -q; git add -A; git commit -qm first")
    source = folder / "csrc/swiglu.cu"
    source.write_text(text := source.read_text().replace("if (i < count) out[i] = ", FAULT))
    gate = shell(folder, "kprobe gate --base HEAD --device cpu --fuzz 3")
    assert gate.returncode == 1, gate.stdout + gate.stderr
    (result,) = RunStore(folder / "reports").load().results
    finding, lines = result.findings[0], ["", *text.splitlines()]
    assert finding.path == "csrc/swiglu.cu" and "swiglu_kernel" in lines[finding.line]
    coverage = result.coverage.files[finding.path]
    assert [lines[number].strip() for number in coverage.missed] == ["out[0] = __sinf(value[1]);"]
    assert any("1.5f" in lines[number] for number in coverage.reached)


def test_a_package_is_imported_once_beside_its_built_modules(tmp_path, monkeypatch):
    """A second import would register its operators again, which PyTorch 2.11 refuses."""
    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())
    finder, places, built = PlacedModules(), {"tiny_lib": (str(tmp_path / "a"),)}, {"tiny_lib._C": ModuleType("_C")}
    finder.use(places)
    assert not finder.is_provided(built)
    finder.compiled |= built
    finder.stand_in({"tiny_lib": str(tmp_path / "staged")})
    sys.modules["tiny_lib"] = ModuleType("tiny_lib")
    finder.use(places)
    assert "tiny_lib" in sys.modules and finder.is_provided(built)
    finder.use({"tiny_lib": (str(tmp_path / "b"),)})
    assert "tiny_lib" not in sys.modules and not finder.is_provided(built)
