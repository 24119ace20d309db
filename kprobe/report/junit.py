"""A run as JUnit XML: a test case for each candidate."""

from collections.abc import Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kprobe.model.result import Result, Run
from kprobe.model.verdict import is_accepted
from kprobe.report import phrases
from kprobe.report.printable import one_line, printable
from kprobe.report.text import render_findings


class JUnitCase(NamedTuple):
    result: Result
    outcome: Literal["failure", "error", "skipped"] | None
    message: str


def render_junit(run: Run) -> str:
    return render_suite("kprobe", [_case(result, run.options.strict) for result in run.results])


def render_suite(name: str, cases: Sequence[JUnitCase]) -> str:
    outcomes = [case.outcome for case in cases]
    totals = {
        "name": name,
        "tests": str(len(cases)),
        "failures": str(outcomes.count("failure")),
        "errors": str(outcomes.count("error")),
        "time": f"{sum(case.result.seconds for case in cases):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped=str(outcomes.count("skipped")))
    suite.extend(_element(name, case) for case in cases)
    indent(root)
    # As ASCII with character references, it is valid whatever encoding the shell redirects it in.
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="us-ascii").decode() + "\n"


def _case(result: Result, strict: bool) -> JUnitCase:
    if is_accepted(result.verdict, strict=strict):
        return JUnitCase(result, None, result.summary)
    return JUnitCase(result, "error" if result.verdict == "inconclusive" else "failure", result.summary)


def _element(suite: str, case: JUnitCase) -> Element:
    result = case.result
    name = one_line(result.candidate)
    element = Element("testcase", classname=suite, name=name, file=name, time=f"{result.seconds:.3f}")
    evidence = render_findings(result.findings, result.sources, color=False)
    evidence += "\n".join(map(one_line, phrases.failure_notes(result)))
    if case.outcome:
        SubElement(element, case.outcome, type=result.verdict, message=one_line(case.message)).text = evidence
    timing = phrases.gpu_timing(result)
    printed = [phrases.speed(timing) if timing else "", "" if case.outcome else evidence, printable(result.output)]
    if any(printed):
        SubElement(element, "system-out").text = "\n".join(filter(None, printed))
    return element
