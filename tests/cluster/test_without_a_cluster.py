import socket
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from kprobe.cli import main
from kprobe.cluster.parcel import Mirror, companions_of, named_absolutely, pack
from kprobe.model.errors import KprobeError
from kprobe.model.options import Task
from kprobe.model.result import Result


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/candidates").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    Path("candidates/a.py").write_text("class ModelNew(\n")
    Path("candidates/reference.py").write_text("")


def refusal(address):
    outcome = CliRunner().invoke(main, ["run", "--ray", address], catch_exceptions=False)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    return outcome.stderr


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "'.[ray]'" in refusal("auto")


def test_an_address_that_is_wrong_is_named():
    pytest.importorskip("ray")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert f"no Ray cluster answers at {address} (connection refused)" in refusal(address)
    assert "Ray Client" in refusal("ray://127.0.0.1:10001")
    for malformed in ("", "local", "127.0.0.1", "127.0.0.1:99999", "http://127.0.0.1:8265"):
        assert "is neither" in refusal(malformed)


def test_nothing_imports_ray_without_the_option():
    code = "import sys, kprobe.cli as cli\ntry: cli.main(['run'])\nfinally: print('ray' in sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False).stdout
    assert "1 broken" in output and output.endswith("False\n")


def test_paths_mean_the_same_in_a_mirror(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/kernel.py").write_text("import helper\n")
    (tmp_path / "elsewhere/helper.py").write_text("helps = True\n")
    (tmp_path / "elsewhere/secret.py").write_text("")
    Path("link.py").symlink_to(tmp_path / "elsewhere/kernel.py")
    task = Task("../project/link.py", str(Path("candidates/reference.py").absolute()))
    mirror = Mirror(tmp_path / "nödé")
    mirror.unpack(pack(companions_of(task), (task.candidate, task.reference)))

    there = mirror.local(task)
    file = (mirror.place(str(Path.cwd())) / there.candidate).resolve()
    assert file.is_relative_to(tmp_path / "nödé") and Path(there.reference).is_relative_to(tmp_path / "nödé")
    assert sorted(each.name for each in file.parent.iterdir()) == ["helper.py", "kernel.py"]
    result = Result(candidate=there.candidate, verdict="pass", summary=f"{there.reference} fails")
    assert msgspec.json.decode(mirror.exported(result))["summary"] == f"{task.reference} fails"
    with pytest.raises(KprobeError, match="spell it without them"):
        mirror.place("/a/../../b.py")


def test_a_path_that_no_node_has_is_noticed():
    source, task = Path("candidates/gate.cu").absolute(), Task("candidates/a.py", "")
    source.touch()
    for path, folder in ((source, source.parent), ("candidates/gate.cu", None)):
        Path(task.candidate).write_text(f"load('gate', ['{path}'])\n")
        assert named_absolutely(task, companions_of(task)) == folder
