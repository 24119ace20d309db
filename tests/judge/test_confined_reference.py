"""A reference that is not the user's own has a candidate's rights, and so has all that it can ask its judge for."""

import os
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner

from kprobe import sandbox
from kprobe.batch import JudgePool
from kprobe.cli import main
from kprobe.judge.services import WorkerSpec
from kprobe.judge.services_rpc import ServicesClient, ServicesServer
from kprobe.model.errors import KprobeError
from kprobe.model.options import Options, Task
from kprobe.wire.jobs import Sanitize

pytestmark = pytest.mark.skipif(bool(sandbox.missing()), reason="needs the sandbox")
PROBLEM = Path(__file__).parents[1] / "integrations" / "data"
RIGHT, REFERENCE = (PROBLEM / "kernel.py").read_text(), (PROBLEM / "reference.py").read_text()
WRONG = RIGHT.replace("x.numel(), 0.0", "x.numel(), -0.5")
PRYING = """
import os, socket
from pathlib import Path

def succeeds(action):
    try:
        return bool(action())
    except OSError:
        return False

reached = [name for name, action in dict(
    read=Path({secret!r}).read_text,
    write=lambda: Path({secret!r}).write_text("lost"),
    environment=lambda: os.environ.get("DEPLOY_PHRASE"),
    parent=lambda: Path(f"/proc/{{os.getppid()}}/environ").read_bytes(),
    network=socket.socket,
).items() if succeeds(action)]
assert not reached, f"reached {{reached}}"
"""


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def session(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEPLOY_PHRASE", "open sesame")
        with JudgePool(Options(device=request.param, fuzz=20, jobs=1)) as session:
            yield session


@pytest.fixture
def prying(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("kept")
    return PRYING.format(secret=str(secret)) + REFERENCE


def judged(session, folder, candidate, reference, *, trusted=False):
    (folder / "kernel.py").write_text(candidate)
    (folder / "problem.py").write_text(reference)
    return session.judge_one(Task(str(folder / "kernel.py"), str(folder / "problem.py"), trusts_reference=trusted))


def test_it_reaches_nothing_and_still_tells_right_from_wrong(session, tmp_path, prying):
    assert WRONG != RIGHT
    results = [judged(session, tmp_path, candidate, prying) for candidate in (RIGHT, WRONG)]
    assert [result.verdict for result in results] == ["pass", "wrong"], results[0].summary
    assert (tmp_path / "secret.txt").read_text() == "kept"


def test_the_users_own_reference_is_not_confined(session, tmp_path, prying):
    assert "reached ['read', 'write', 'environment'" in judged(session, tmp_path, RIGHT, prying, trusted=True).summary


def test_one_that_ends_its_judge_costs_only_its_own_verdict(session, tmp_path):
    result = judged(session, tmp_path, RIGHT, "import os\nos._exit(3)\n" + REFERENCE)
    assert (result.verdict, result.summary) == ("inconclusive", "the process that runs the reference ended (status 3)")
    assert judged(session, tmp_path, WRONG, REFERENCE).verdict == "wrong"


def test_an_extracted_reference_stays_confined(session, tmp_path, prying):
    chat = tmp_path / "chat.md"
    chat.write_text(f"## User\n```python\n{prying}```\n## Assistant\n```python\n{WRONG}```\n")
    assert CliRunner().invoke(main, ["extract", str(chat), "--out", str(tmp_path / "out")]).exit_code == 0
    folder = tmp_path / "out" / "chat"
    assert session.judge_one(Task(str(folder / "candidate.py"), str(folder / "reference.py"))).verdict == "wrong"
    assert (tmp_path / "secret.txt").read_text() == "kept"


class RecordingServices:
    def __init__(self):
        self.made, self.removed, self.started = 0, [], []

    def new_folder(self):
        self.made += 1
        return f"folder-{self.made}"

    def remove_folder(self, folder):
        self.removed.append(folder)

    def has_sanitizer(self):
        return True

    def start_worker(self, order, scratch, descriptors):
        raise KprobeError("started")


@pytest.fixture
def line():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    server = ServicesServer(services := RecordingServices(), ours)
    server.granted = frozenset({"kernel.py"})
    with theirs:
        yield ServicesClient(theirs), services
        server.close()


@pytest.mark.parametrize(
    ("change", "scratch", "log", "answer"),
    [
        ({}, "folder-2", None, "started"),
        ({"program": "secret.txt"}, "folder-2", None, "may not read"),
        ({"companions": ("secret.txt",)}, "folder-2", None, "may not read"),
        ({"library": ("home",)}, "folder-2", None, "may not read"),
        ({"triton_cache": "home"}, "folder-2", None, "may not write"),
        ({}, "home", None, "may not write"),
        ({"sanitize": Sanitize("racecheck", ("cube",))}, "folder-2", "memory", "started"),
        ({"sanitize": Sanitize("racecheck", ("cube",))}, "folder-2", "file", "cannot be started"),
        ({"sanitize": Sanitize("racecheck", ("a,b",))}, "folder-2", "memory", "cannot be started"),
    ],
)
def test_the_services_give_a_worker_no_more_than_its_judge_has(line, change, scratch, log, answer):
    client, _ = line
    assert [client.new_folder(), client.new_folder()] == ["folder-1", "folder-2"]
    plain = {"device": "cuda", "program": "kernel.py", "companions": (), "library": (), "triton_cache": "folder-1"}
    with Path(__file__).open() as file, os.fdopen(os.memfd_create("log")) as memory:
        descriptors = [memory.fileno()] * 2 + {None: [], "file": [file.fileno()], "memory": [memory.fileno()]}[log]
        with pytest.raises(KprobeError, match=answer):
            client.start_worker(WorkerSpec(**plain | change), scratch, descriptors)


def test_the_services_remove_only_their_own_folders(line):
    client, services = line
    for folder in ("home", client.new_folder()):
        client.remove_folder(folder)
    assert services.removed == ["folder-1"]
