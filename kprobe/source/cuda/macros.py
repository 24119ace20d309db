"""Expand the macros that a source defines, keeping the way back to its lines."""

import re
from typing import NamedTuple

from kprobe.source.limits import MAX_DEPTH, MAX_TEXT, TOO_DEEP, LimitError
from kprobe.source.traced import Traced

STRING = r'"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\''
_WORD = re.compile(STRING + r"|\b([A-Za-z_]\w*)")
_PUNCTUATION = re.compile(STRING + r"|[(),]")
_OPENING = re.compile(r"\s*\(")
_BODY_TOKEN = re.compile(STRING + r"|(\s*##\s*)|(#\s*)?\b([A-Za-z_]\w*)")
_DEFINITION = re.compile(r"(\w+)(?:\(([^)]*)\))?(.*)", re.DOTALL)
_COST_OF_EXPANSION = 100


class Macro(NamedTuple):
    parameters: tuple[str, ...] | None
    body: str


class Macros(dict[str, Macro]):
    spent = 0

    def define(self, definition: str) -> None:
        if match := _DEFINITION.match(definition):
            names = (
                None if match[2] is None else tuple(match[2].replace("...", "__VA_ARGS__").replace(",", " ").split())
            )
            self[match[1]] = Macro(names, match[3].strip())

    def expand(self, source: Traced, active: tuple[str, ...] = ()) -> Traced:
        if len(active) > MAX_DEPTH:
            raise LimitError(TOO_DEEP, source.span(0, 1))
        parts: list[Traced] = []
        done = 0
        for word in _WORD.finditer(source.text):
            name = word[1]
            if name not in self or name in active or word.start() < done:
                continue
            if replaced := self._replace(source, name, word.start(), active):
                parts += [source.slice(done, word.start()), replaced[0]]
                done = replaced[1]
        return Traced.join([*parts, source.slice(done)]) if parts else source

    def _replace(self, source: Traced, name: str, start: int, active: tuple[str, ...]) -> tuple[Traced, int] | None:
        macro, end = self[name], start + len(name)
        if macro.parameters is None:
            body = source.made_at(start, f" {macro.body} " if macro.body[:1] in "+-" else macro.body)
        else:
            arguments, end = self._arguments(source, end)
            if not arguments:
                return None
            body = self._substitute(macro, arguments, source.made_at(start, ""), active)
        self._spend(len(body.text) + _COST_OF_EXPANSION, body)
        return self.expand(body, (*active, name)), end

    def _arguments(self, source: Traced, at: int) -> tuple[list[Traced], int]:
        opening = _OPENING.match(source.text, at)
        if opening is None:
            return [], at
        arguments, start, depth = [], opening.end(), 0
        for mark in _PUNCTUATION.finditer(source.text, start):
            if depth == 0 and mark[0] in ",)":
                arguments.append(source.slice(start, mark.start()))
                start = mark.end()
            depth += (mark[0] == "(") - (mark[0] == ")")
            if depth < 0:
                return arguments, start
        self._spend(len(source.text) - at, source.slice(at, at + 1))
        return [], at

    def _substitute(self, macro: Macro, arguments: list[Traced], site: Traced, active: tuple[str, ...]) -> Traced:
        names = macro.parameters or ()
        given = dict(zip(names, arguments, strict=False))
        if names[-1:] == ("__VA_ARGS__",):
            rest = [part for argument in arguments[len(names) - 1 :] for part in (site.made_at(0, ","), argument)]
            given["__VA_ARGS__"] = Traced.join(rest[1:])
        parts, done = [], 0
        for token in _BODY_TOKEN.finditer(macro.body):
            argument = given.get(token[3])
            if argument is None and not token[1]:
                continue
            before = macro.body[done : token.start()]
            if token[1] and macro.body.startswith("__VA_ARGS__", token.end()) and before.endswith(","):
                has_more = "__VA_ARGS__" in given and given["__VA_ARGS__"].text.strip()
                before = before if has_more else before[:-1]  # GNU's `, ##__VA_ARGS__`
            parts.append(site.made_at(0, before))
            pasted = macro.body[: token.start()].rstrip().endswith("##")
            pasted = pasted or macro.body[token.end() :].lstrip().startswith("##")
            done = token.end()
            if argument is None:
                continue
            if token[2]:
                parts.append(site.made_at(0, '"' + re.sub(r'["\\\s]+', " ", argument.text).strip() + '"'))
            else:
                parts.append(site.made_at(0, argument.text.strip()) if pasted else self.expand(argument, (*active, "")))
            self._spend(len(argument.text), site)
        return Traced.join([*parts, site.made_at(0, macro.body[done:])])

    def _spend(self, characters: int, place: Traced) -> None:
        self.spent += characters
        if self.spent > MAX_TEXT:
            raise LimitError(f"has macros that expand to more than {MAX_TEXT:,} characters", place.span(0, 1))
