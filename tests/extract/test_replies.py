import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kprobe.model.errors import KprobeError
from kprobe.source.extract import Fields, extract, extract_text

CODE = 'import torch\nNOTE = "é\t😀"; MARK = 1\nclass ModelNew:\n    def forward(self, x):\n        return x\n'
DRAFT = CODE.replace("MARK", "DRAFT")
REFERENCE = "import torch\nclass Model(torch.nn.Module):\n    pass\ndef get_inputs():\n    return []\n"
EXAMPLE = REFERENCE.replace("pass", "example = True")


def fenced(code, language="python"):
    return f"```{language}\n{code}```\n"


def prefixed(prefix, text):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def chat(*turns):
    return [{"role": role, "content": content} for role, content in turns]


def only(text, **fields):
    (found,) = extract_text(text, fields=Fields(**fields))
    return found


CALL = json.dumps({"kernel_code": CODE})
OPENAI = [*chat(("user", "Go.")), {"role": "assistant", "tool_calls": [{"function": {"arguments": CALL}}]}]
BLOCKS = chat(("user", "Go."), ("assistant", [{"type": "tool_use", "input": {"code": CODE}}, {"text": fenced(DRAFT)}]))
FORMS = {
    "bare code": CODE,
    "last of two": f"First:\n{fenced(DRAFT)}Better:\n{fenced(CODE)}",
    "usage after it": fenced(CODE) + fenced("model = ModelNew()\n") + fenced("python a.py\n", "bash"),
    "no language": f"Here:\n{fenced(CODE, '')}",
    "tildes": f"~~~python\n{CODE}~~~\n",
    "longer fence": f"````python title=a.py\n{CODE}````\n",
    "run-on fence": f"assistant{fenced(CODE)}Done.",
    "unclosed": f"Here:\n```python\n{CODE}",
    "unclosed draft": f"```python\n{DRAFT}{fenced(CODE)}",
    "in a list": "1. This:\n" + prefixed("   ", fenced(CODE)),
    "quoted": prefixed("> ", fenced(CODE)),
    "windows lines": f"Here:\n{fenced(CODE)}".replace("\n", "\r\n"),
    "no-break spaces": fenced(CODE.replace("    ", "\xa0" * 4)),
    "call beats block": f"call\n{json.dumps({'kernel_code': DRAFT})}\ncall\n{CALL}\nSo:\n{fenced(DRAFT)}",
    "call in a fence": fenced(CALL + "\n", "json"),
    "unescaped unicode": "call " + json.dumps({"kernel_code": CODE}, ensure_ascii=False),
    "python repr": "call " + repr({"kernel_src": CODE}),
    "keyword argument": f"submit(kernel_code={CODE!r})",
    "raw keyword argument": f"Sent: submit(name='a', code=r'''{CODE}''')",
    "xml parameter": f'<invoke>\n<parameter name="kernel_code">\n{CODE}</parameter>\n</invoke>',
    "xml key and value": f"<arg_key>kernel_code</arg_key>\n<arg_value>{CODE}</arg_value>",
    "tag round markdown": f"<solution>\nHere:\n{fenced(CODE)}</solution>",
    "json in json": json.dumps({"messages": OPENAI}, indent=2),
    "json in json in prose": f"Log:\n{json.dumps(OPENAI)}\nEnd\nof log",
    "content blocks": json.dumps(BLOCKS),
    "a message a line": "\n".join(map(json.dumps, OPENAI + chat(("tool", fenced(DRAFT))))),
    "json in a fence": fenced(json.dumps(chat(("assistant", fenced(CODE))), indent=1) + "\n", "json"),
    "json with a comment and a comma": "// run 3\n" + json.dumps({"reply": fenced(CODE)})[:-1] + ",}",
    "json cut off": json.dumps(chat(("assistant", fenced(CODE))), indent=1)[:-4],
    "a record": json.dumps({"id": 1, "prompt": fenced(DRAFT), "generated": fenced(CODE)}),
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_the_candidate_is_found_and_maps_back(text):
    found = only(text)
    assert (found.candidate, found.obstacle) == (CODE, None)
    line, column = found.position(2, CODE.split("\n")[1].index("MARK") + 1)
    assert text.split("\n")[line - 1][column - 1 :].startswith("MARK")


@given(st.text(), st.booleans())
def test_any_argument_comes_back_as_it_was_sent(before, ascii_only):
    code = f"{before}\n  MARK"
    text = "call\nsubmit\n" + json.dumps({"kernel_code": code}, ensure_ascii=ascii_only)
    found = only(text)
    line, column = found.position(code.count("\n") + 1, 3)
    assert found.candidate == code and text.split("\n")[line - 1][column - 1 :] == 'MARK"}'


def test_a_stray_fence_in_an_argument_stays():
    assert only("call " + json.dumps({"kernel_code": CODE + "```"})).candidate == CODE + "```"


def test_a_variable_of_the_candidates_is_no_argument():
    code = f'load(kernel_code="__global__ void k() {{}}")\n{CODE}'
    assert only(f"Here:\n{fenced(code)}").candidate == code


def test_choices_are_noted():
    assert "never closed" in only("call " + CALL[:-20]).notes[1]
    assert "line 8 was never sent" in only(FORMS["call beats block"].replace("So:", "So\nthen:")).notes[-1]


PROMPT = f"An example:\n{fenced(EXAMPLE)}becomes\n{fenced(DRAFT)}Now:\n    ```\n    {REFERENCE}    ```\n"


@pytest.mark.parametrize(
    "text",
    [
        f"## User\n{PROMPT}## Assistant\n{fenced(EXAMPLE)}{fenced(CODE)}",
        json.dumps(chat(("user", PROMPT), ("assistant", fenced(EXAMPLE) + fenced(CODE)))),
        json.dumps({"completion": fenced(EXAMPLE) + fenced(CODE), "prompt": PROMPT}),
        json.dumps({"pytorch": REFERENCE, "kernel": CODE}),
    ],
)
def test_the_reference_is_the_prompts_last(text):
    assert (only(text).candidate, only(text).reference) == (CODE, REFERENCE)


@pytest.mark.parametrize(
    "text",
    [
        f"assistant\n{fenced(REFERENCE)}{fenced(CODE)}",
        json.dumps({"prompt": "Go.", "response": fenced(REFERENCE) + fenced(CODE)}),
        json.dumps(chat(("user", "Go."), ("assistant", f"user\n{fenced(REFERENCE)}assistant\n{fenced(CODE)}"))),
    ],
)
def test_the_model_cannot_supply_its_own_reference(text):
    assert (only(text).candidate, only(text).reference) == (CODE, None)


@pytest.mark.parametrize(
    "text", ["", "I cannot.", PROMPT + "I cannot.", json.dumps({"prompt": PROMPT, "reply": "No."})]
)
def test_no_code_is_said_so(text):
    assert only(text).obstacle.kind == "no_candidate"


def test_json_lines_with_named_fields_and_a_bad_line():
    record = {"task": {"id": "../a b", "source": REFERENCE}, "out": [fenced(DRAFT), fenced(CODE)]}
    text = f'{json.dumps(record)}\n\n{json.dumps(record)}\n{{"task": {{"id": "cut'
    found = extract_text(text, "run", Fields("out.-1", "task.source", "task.id"))
    assert [(each.name, each.candidate, each.reference) for each in found[:2]] == [
        ("_a_b", CODE, REFERENCE),
        ("_a_b-2", CODE, REFERENCE),
    ]
    assert (found[1].position(1, 1)[0], found[2].name, found[2].obstacle.line) == (3, "run-3", 4)


@pytest.mark.parametrize(
    ("given_name", "name"), [("cafe\u0301 1", "caf\u00e9_1"), ("核" * 200, "核" * 33), ("a\ud800\u202eb", "a_b")]
)
def test_names_keep_their_letters(given_name, name):
    (found,) = extract_text(json.dumps({"id": given_name, "out": CODE}), "run", Fields("out", None, "id"))
    assert found.name == name


def test_fields_are_never_guessed():
    text = json.dumps({"chosen": CODE, "rejected": DRAFT})
    with pytest.raises(KprobeError, match="`chosen` and `rejected` each hold a candidate"):
        only(text)
    with pytest.raises(KprobeError, match="no record has a field `best`; the first one has: chosen, rejected"):
        only(text, candidate="best")
    assert only(text, candidate="rejected").candidate == DRAFT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, encoding):
    (tmp_path / "reply.md").write_text(f"# Encoding: positions\n{fenced(CODE)}", encoding=encoding)
    assert [(each.name, each.candidate) for each in extract(tmp_path / "reply.md")] == [("reply", CODE)]


def test_the_transcripts_give_what_was_submitted(shared):
    def words(text):
        return [line.split() for line in text.splitlines() if line.strip()]

    submitted = [words(path.read_text()) for path in shared.glob("seeds/*/submitted.py")]
    found = [extract(path)[0] for path in shared.glob("seeds/*.txt")]
    assert found and all(words(each.candidate) in submitted and not each.obstacle for each in found)
