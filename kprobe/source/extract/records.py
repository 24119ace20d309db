"""Conversations in JSON: a record with a field for each part, or a list of messages."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kprobe.source.extract.arguments import holds_model, is_for_code
from kprobe.source.extract.excerpt import Excerpt
from kprobe.source.extract.pieces import ChatMessage
from kprobe.source.extract.replies import PROMPT_ROLES, holds_candidate

_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')
_TRAILING_COMMA = re.compile(r",(?=\s*(?:[\]}]|\Z))")
_PROMPT_FIELD = re.compile(rf"{'|'.join(PROMPT_ROLES)}|^input|^query|^ref|original|example", re.I)
_TOOL_INPUTS = ("input", "arguments", "args", "parameters")
_RESULT_ROLES = ("tool", "function", "ipython")
_STEP_CHARACTERS = 80


@dataclass(frozen=True)
class Fields:
    """Which fields of a record hold what. Dots reach inside: `choices.0.message`. None means: find it."""

    candidate: str | None = None
    reference: str | None = None
    name: str | None = None


class AmbiguousFieldsError(Exception):
    """Several fields hold a candidate."""


def parse(source: Excerpt) -> Any:
    """As `json.loads`, with an `Excerpt` for each string value. Trailing commas are let pass. Raises ValueError."""
    strings: list[Excerpt] = []

    def number(literal: re.Match[str]) -> str:
        strings.append(source.unescaped(literal.start() + 1, json.loads(literal[0], strict=False)))
        return f'"{len(strings) - 1}"'

    def resolve(value: Any) -> Any:
        if isinstance(value, dict):
            return {strings[int(key)].text: resolve(item) for key, item in value.items()}
        if isinstance(value, list):
            return [resolve(item) for item in value]
        return strings[int(value)] if isinstance(value, str) else value

    try:
        return resolve(json.loads(_TRAILING_COMMA.sub("", _STRING.sub(number, source.text))))
    except RecursionError as error:
        raise ValueError("nested too deeply") from error


def is_message(value: Any) -> bool:
    return _role(value) is not None or (isinstance(value, dict) and _role(value.get("message")) is not None)


def field(record: Any, path: str) -> Any:
    """None where there is no such field."""
    if isinstance(record, dict) and path in record:
        return record[path]
    step, _, rest = path.partition(".")
    if isinstance(record, list) and re.fullmatch(r"-?[0-9]{1,9}", step) and -len(record) <= int(step) < len(record):
        inner = record[int(step)]
    else:
        inner = record.get(step) if isinstance(record, dict) else None
    return field(inner, rest) if rest and inner is not None else inner


def conversation(record: Any, fields: Fields) -> list[ChatMessage]:
    """The prompt, then the reply."""
    parts = record if isinstance(record, dict) and not is_message(record) else {}
    reply_field = fields.candidate or _reply_field(parts)
    reply = list(_messages(field(record, reply_field), None, reply_field) if reply_field else _messages(record, None))
    if fields.reference:
        prompt = [
            m._replace(is_named=True) for m in _messages(field(record, fields.reference), False, fields.reference)
        ]
        return prompt + [m._replace(by_model=True) for m in reply if m.by_model is not False]
    others = {key: value for key, value in parts.items() if reply_field and key != reply_field and not _is_reply(key)}
    prompt = [message for message in _messages(others, False) if not message.by_model]
    # With the prompt in a field of its own, whatever the reply claims about its parts is the model's word.
    if "prompt" in others or any("get_inputs" in message.text.text for message in prompt):
        reply = [m._replace(by_model=True) if m.by_model is None else m for m in reply]
    return prompt + reply


def _is_reply(key: str) -> bool:
    return bool(re.search("reasoning|think|response|completion|answer|output", key, re.I))


def _reply_field(parts: dict[str, Any]) -> str | None:
    def holds_one(key: str, *, by_name: bool) -> bool:
        messages = list(_messages(parts[key], False if _PROMPT_FIELD.search(key) else None))
        return holds_candidate(messages, by_name=by_name)

    keys = [key for key in parts if not re.search("reasoning|think", key, re.I)]
    holders = [key for key in keys if holds_one(key, by_name=True)]
    holders = holders or [key for key in keys if holds_one(key, by_name=False)]
    if len(holders) > 1:
        raise AmbiguousFieldsError(" and ".join(f"`{key}`" for key in holders))
    return next(iter(holders), None) or next((key for key in reversed(parts) if _is_reply(key)), None)


def _below(path: str, step: str) -> str:
    return f"{path}.{step[:_STEP_CHARACTERS]}" if path else step[:_STEP_CHARACTERS]


def _role(value: Any) -> str | None:
    role = value.get("role", value.get("from")) if isinstance(value, dict) else None
    return role.text.lower() if isinstance(role, Excerpt) else None


def _messages(
    value: Any, by_model: bool | None, path: str = "", key: str = "", in_call: bool = False
) -> Iterator[ChatMessage]:
    if isinstance(value, Excerpt):
        is_argument = in_call and (key == "kernel_code" or (is_for_code(key) and holds_model(value.text)))
        yield ChatMessage(value, by_model, key if is_argument else None, path)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _messages(item, by_model, _below(path, str(index)), key, in_call)
    elif isinstance(value, dict):
        role = _role(value)
        kind = value.get("type")
        # A tool's result may echo what the model sent.
        if role in _RESULT_ROLES or (
            isinstance(kind, Excerpt) and kind.text in ("tool_result", "function_call_output")
        ):
            return
        by_model = by_model if role is None else role not in PROMPT_ROLES
        for inner_key, item in value.items():
            inner = False if by_model is None and inner_key in PROMPT_ROLES else by_model
            yield from _messages(item, inner, _below(path, inner_key), inner_key, key in _TOOL_INPUTS)
