"""`kprobe run` on what a model wrote."""

import json
from pathlib import Path

from kprobe.batch.replies import Origin, save
from kprobe.model.finding import Finding
from kprobe.model.result import Result
from kprobe.source.text import read_text

AMBIGUOUS = """import torch
class ModelNew(torch.nn.Module):
def forward(self, x):
if x.dim() > 1:
x = x.contiguous()
x = x * 2
return x
"""


def block(code):
    return f"```python\n{code}```\n"


def results_of(outcome):
    return {result["candidate"]: result for result in json.loads(outcome.stdout)["results"]}


def test_replies_transcripts_and_json_lines(project, sources, kprobe_run):
    prompt = f"Speed this up.\n\n{block(sources.reference)}"
    transcript = f"## User\n{prompt}\n## Assistant\nA draft:\n{block(sources.right)}\nBetter:\n{block(sources.overrun)}"
    Path("chat.md").write_text(transcript.replace("\n", "\r\n"), "utf-16", newline="")
    Path("refusal.txt").write_text("I cannot write this kernel.\n")
    Path("flat.md").write_text(block(AMBIGUOUS))
    rows = [{"id": "good", "prompt": prompt, "reply": block(sources.right)}, {"id": "mute", "reply": "No."}]
    Path("samples.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    arguments = ["chat.md", "refusal.txt", "flat.md", "samples.jsonl", "--name-field", "id", "--output-format", "json"]

    outcome = kprobe_run(*arguments)
    results = results_of(outcome)
    good = next(name for name in results if name.startswith("reports/extracted/good"))
    assert outcome.exit_code == 1
    assert {name: result["verdict"] for name, result in results.items()} == {
        "chat.md": "wrong",
        "refusal.txt": "broken",
        "flat.md": "inconclusive",
        good: "pass",
        "samples.jsonl#mute": "broken",
    }
    chat = results["chat.md"]
    fault = next(finding for finding in chat["findings"] if finding["rule"] == "KP401")
    assert (fault["path"], chat["sources"]["chat.md"]) == ("chat.md", transcript)
    assert "fmaxf" in transcript.split("\n")[fault["line"] - 1]
    assert fault["line"] > transcript[: transcript.index("Better")].count("\n")
    assert any(finding["rule"] == "KP004" and finding["notes"] for finding in chat["findings"])
    assert chat["reference"] == results[good]["reference"]
    assert results["samples.jsonl#mute"]["findings"][0]["line"] == 2

    assert results_of(kprobe_run(*arguments, "--resume")) == results


def test_a_reply_without_a_reference_is_refused(project, sources, kprobe_run):
    Path("reply.md").write_text(block(sources.right))
    outcome = kprobe_run("reply.md")
    assert outcome.exit_code == 2
    assert "no prompt in reply.md holds a reference" in outcome.stderr


def test_places_inside_notes_move_too():
    notes = ("the other access is at a/c.py:3",)
    findings = (Finding("KP402", "error", "a/c.py", 2, 5, "a race", 9, None, notes),)
    origin = Origin("chat.md", "text", lambda line, column: (line + 10, column + 4))
    moved = origin.claim(Result(candidate="a/c.py", verdict="wrong", findings=findings)).findings
    assert moved == (
        Finding("KP402", "error", "chat.md", 12, 9, "a race", 13, None, ("the other access is at chat.md:13",)),
    )


def test_a_coding_line_does_not_garble_the_copy(tmp_path):
    text = "# coding: latin-1\nname = 'é→'\n"
    assert read_text(Path(save(tmp_path / "copy.py", text))) == text


def test_the_seed_transcripts_that_are_broken(shared, tmp_path, kprobe_run):
    """The two whose fault needs no long run."""
    for problem in ("edge_softmax", "msa_attention"):
        submitted = (shared / "seeds" / problem / "submitted.py").read_text()
        mark = next(line.strip() for line in submitted.splitlines() if "__global__" in line)
        transcript = next(path for path in (shared / "seeds").glob("*.txt") if mark in path.read_text())
        reference = shared / "seeds" / problem / "reference.py"
        outcome = kprobe_run(transcript, "--reference", reference, "--out", tmp_path, "--output-format", "json")
        assert results_of(outcome)[str(transcript)]["verdict"] == "broken"
