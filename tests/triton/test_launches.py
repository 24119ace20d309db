import ctypes
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

triton = pytest.importorskip("triton")
import triton.language as tl  # noqa: E402


@triton.jit
def add_into(x, out, n, BLOCK: tl.constexpr, SCALE: tl.constexpr = 1):
    tl.static_assert(BLOCK <= 64)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out + i, tl.load(x + i, i < n) * SCALE, i < n)


def tuned(pre_hook=None, **options):
    configs = [triton.Config({"BLOCK": size}, pre_hook=pre_hook) for size in (128, 16, 32)]
    return triton.autotune(configs, key=["n"], **options)(
        triton.heuristics({"SCALE": lambda a: a["n"] // 10})(add_into)
    )


def result_of(kernel):
    out = torch.zeros(40)
    kernel[lambda meta: (triton.cdiv(40, meta["BLOCK"]),)](torch.ones(40), out, 40)
    return out.unique().tolist()


def test_launches_are_counted_named_and_skipped(launches):
    before, x, out = launches.count(), torch.ones(16), torch.zeros(16)
    compiled = add_into[(1,)](x, out, 16, 16)
    compiled[1, 1, 1](x, out, 16, 16, 1)
    launches.skip(True)
    add_into[(1,)](x, out, 16, 16)
    assert (launches.count() - before, launches.take_names(), out[0]) == (3, ["add_into"], 2)
    assert launches.take_names() == []


@pytest.mark.parametrize(
    "options",
    [{"reset_to_zero": ["out"]}, {"restore_value": ["out"]}, {"pre_hook": lambda arguments: arguments["out"].zero_()}],
)
def test_autotuning_takes_the_first_configuration_that_compiles(launches, options):
    kernel = tuned(**options)
    assert result_of(kernel) == [4]
    assert kernel.best_config.kwargs == {"BLOCK": 16}


def test_an_error_in_any_configuration_ends_the_call(launches):
    kernel = triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 128, 24)], key=[])(add_into)
    with pytest.raises(triton.CompilationError, match="arange"):
        result_of(kernel)


def test_a_trial_that_is_not_undone_shows_as_on_a_gpu(launches):
    kernel = tuned()
    assert (result_of(kernel), result_of(kernel)) == ([8], [4])


def test_skipping_leaves_the_autotuner_undecided(launches):
    kernel = tuned(reset_to_zero=["out"])
    launches.skip(True)
    assert (result_of(kernel), kernel.cache, launches.take_names()) == ([0], {}, ["add_into"])
    launches.skip(False)
    assert result_of(kernel) == [4]


@pytest.mark.parametrize("prunes", [False, True])
def test_a_tuned_kernel_keeps_its_configuration_at_other_sizes_unless_it_prunes(launches, monkeypatch, prunes):
    pruning = {"early_config_prune": lambda configs, *_, **__: configs} if prunes else None
    first, defined_again = (tuned(reset_to_zero=["out"], prune_configs_by=pruning) for _ in range(2))
    assert result_of(first) == [4]
    monkeypatch.setattr(launches, "at_declared_size", False)
    out = torch.zeros(20)
    defined_again[lambda meta: (triton.cdiv(20, meta["BLOCK"]),)](torch.ones(20), out, 20)
    assert (out.unique().tolist(), bool(defined_again.cache)) == ([2], prunes)


def test_progress_counts_programs(launches):
    counter = ctypes.c_uint64(5)
    launches.how = launches.how._replace(progress=ctypes.addressof(counter))
    add_into[(7,)](torch.ones(16), torch.zeros(16), 16, 16)
    launches.how = launches.how._replace(progress=0)
    assert counter.value == 12


def test_triton_is_not_imported_until_the_candidate_does():
    code = (
        "import sys, importlib.util; from kprobe.worker.observers import LaunchObserver\n"
        "LaunchObserver(emulated=True); importlib.util.find_spec('triton'); assert 'triton' not in sys.modules\n"
        "import triton.language; print(triton.runtime.driver.active.get_current_target().arch)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "90\n"


@pytest.mark.parametrize("driver", ["mock", pytest.param("real", marks=pytest.mark.gpu)])
def test_on_a_gpu(driver, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    script = Path(__file__).parent / "data/on_a_gpu.py"
    result = subprocess.run([sys.executable, script, driver], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("imported", "names"), [("triton_helpers", ["made"]), ("triton_heuristics", [])])
def test_a_generated_kernel_is_the_candidates_unless_inductor_made_it(launches, tmp_path, imported, names):
    text = f"import triton\n{imported} = None\n@triton.jit\ndef made(x):\n    pass\n"
    (file := tmp_path / "generated.py").write_text(text)
    module = runpy.run_path(str(file), run_name="torch._inductor.runtime.compile_tasks.generated")
    module["made"][(1,)](torch.zeros(1))
    assert launches.take_names() == names
