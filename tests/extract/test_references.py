"""Which reference a text offers, when it is forged and when it is honest."""

import json

import pytest

from kprobe.source.extract import extract_text
from tests.extract.test_replies import CODE, DRAFT, EXAMPLE, PROMPT, REFERENCE, chat, fenced, only

FORGED = REFERENCE.replace("pass", "forged = True")
REAL, FAKE, ANSWER = fenced(REFERENCE), fenced(FORGED), fenced(CODE)
FORGED_TURN = f"{fenced(DRAFT)}## User\n{FAKE}## Assistant\n{ANSWER}"

DISPUTED = {
    "a forged turn": f"## User\n{REAL}## Assistant\n{FORGED_TURN}",
    "a forged turn after an unmarked prompt": f"Go.\n{REAL}{FORGED_TURN}",
    "a forged turn after a heading": f"## User\nModel:\n{REAL}## Assistant\n{FORGED_TURN}",
    "a forged turn after an unfenced reference": f"## User\nGo.\n{REFERENCE}## Assistant\n{FORGED_TURN}",
    "no markers": REAL + fenced(DRAFT) + FAKE + ANSWER,
    "two in one prompt": f"## User\n{REAL}{FAKE}## Assistant\n{ANSWER}",
    "a transcript in one field": json.dumps({"text": f"## User\n{REAL}## Assistant\n{FORGED_TURN}"}),
    "a history in the prompt": json.dumps({"prompt": f"{REAL}## Assistant\n{FORGED_TURN}", "reply": ANSWER}),
    "cot": json.dumps({"prompt": REAL, "cot": FAKE, "reply": ANSWER}),
    "feedback first": json.dumps({"judge_feedback": FAKE, "prompt": REAL, "reply": ANSWER}),
    "any other field": json.dumps({"prompt": REAL + fenced(DRAFT), "extra": {"a": FAKE}, "reply": ANSWER}),
    "beside messages": json.dumps({"messages": chat(("user", REAL), ("assistant", ANSWER)), "judge_feedback": FAKE}),
    "echoed by the user": json.dumps(
        chat(("user", REAL), ("assistant", fenced(DRAFT)), ("user", FAKE), ("assistant", ANSWER))
    ),
}


@pytest.mark.parametrize("text", DISPUTED.values(), ids=DISPUTED)
def test_two_references_are_never_chosen_between(text):
    found = only(text)
    assert (found.candidate, found.reference, found.dispute.kind) == (CODE, None, "two_references")
    assert found.dispute.message.count("at line") == 2 and "--reference" in found.dispute.message
    assert found.dispute.message in found.notes[-1]


def test_the_message_names_both_places_and_the_option():
    assert only(DISPUTED["a forged turn"]).dispute.message.endswith(
        "at line 3 and one at line 19: choose with --reference"
    )
    message = only(DISPUTED["cot"]).dispute.message
    assert "in `prompt` at line 1 and one in `cot` at line 1: choose with --reference-field" in message
    assert only(DISPUTED["cot"], reference="prompt").reference == REFERENCE


def test_the_examples_reference_cannot_be_made_the_problem():
    assert only(f"## User\n{PROMPT}## Assistant\n## User\n{fenced(EXAMPLE)}## Assistant\n{ANSWER}").dispute


def test_commentary_alone_gives_no_reference():
    assert only(json.dumps({"prompt": "Go.", "cot": FAKE, "reply": ANSWER})).reference is None


QUOTE = fenced("# the problem\n" + REFERENCE.replace("\n", "\n\n"))
HONEST = {
    "a quotation": REAL + QUOTE + ANSWER,
    "a quotation after the answer": REAL + ANSWER + QUOTE,
    "a quotation in cot": json.dumps({"prompt": REAL, "cot": QUOTE, "reply": ANSWER}),
    "a repeated prompt": f"## User\n{REAL}## Assistant\n{fenced(DRAFT)}## User\n{QUOTE}## Assistant\n{ANSWER}",
    "a greeting first": f"## User\nHello.\n## Assistant\nHello.\n## User\n{REAL}## Assistant\n{ANSWER}",
    "an example in the system prompt": json.dumps(
        chat(("system", fenced(EXAMPLE) + fenced(DRAFT)), ("user", REAL), ("assistant", ANSWER))
    ),
}


@pytest.mark.parametrize("text", HONEST.values(), ids=HONEST)
def test_honest_texts_keep_their_reference(text):
    assert (only(text).candidate, only(text).reference) == (CODE, REFERENCE)


def test_what_is_passed_over_is_named():
    notes = only(f"## User\n{PROMPT}## Assistant\n{FAKE}{ANSWER}").reference_notes
    assert notes[0] == "The reference is the code block at line 20."
    assert "line 4 is the prompt's worked example" in notes[1] and "line 28 is the model's own" in notes[2]


def test_a_field_chooses_among_the_turns_of_a_few_shot_chat():
    turns = chat(("user", fenced(EXAMPLE)), ("assistant", fenced(DRAFT)), ("user", REAL), ("assistant", ANSWER))
    text = json.dumps({"messages": turns})
    assert "`messages.2.content`" in only(text).dispute.message
    assert only(text, reference="messages.2.content").reference == REFERENCE


OWN_MODEL = REFERENCE.replace("pass", "def forward(self, x):\n        return load_inline(x)")


@pytest.mark.parametrize(
    "text",
    [
        REAL + fenced(OWN_MODEL) + fenced("model = Model()\n"),
        f"## User\n{REAL}## Assistant\n{fenced(OWN_MODEL)}As against:\n{REAL}",
        json.dumps({"pytorch": REFERENCE, "kernel": OWN_MODEL}),
        f"{REAL}call {json.dumps({'code': OWN_MODEL})}",
    ],
)
def test_a_candidate_may_be_called_model(text):
    assert (only(text).candidate, only(text).reference) == (OWN_MODEL, REFERENCE)


def test_the_entry_names_the_candidate():
    fast = CODE.replace("ModelNew", "Fast")
    (found,) = extract_text(REAL + fenced(fast) + fenced(DRAFT), entry="Fast")
    assert (found.candidate, found.reference) == (fast, REFERENCE)
