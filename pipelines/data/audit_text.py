"""The report of `hatesift data check`, for people to read."""

from collections.abc import Iterator
from typing import Any

from hatesift.pipelines.data.cheap_checks import FAULTS

SHOWN_LABELS = 20
SHOWN_EXAMPLES = 2

_FAULTS = {
    **FAULTS,
    "unreadable_media": "Rows with unreadable media",
    "repeats": "Copies of an earlier row",
}
_LEAKS = {
    "exact": "are exact copies of",
    "near_text": "nearly match the text of",
    "near_image": "nearly match an image of",
}


def report_lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"Rows: {report['rows']:,}"
    if report["splits"].keys() - {"none"}:
        yield f"Splits: {_counts(report['splits'])}"
    for task, label in report["labels"].items():
        yield f"Labels in '{task}': {_counts(label['counts'])}"
    if not report["labels"] and report["columns"]:
        yield f"No label column. Name one with --label: {', '.join(report['columns'][:SHOWN_LABELS])}"
    for name, each in report["agreement"].items():
        kappa = "undefined, as all votes are the same" if each["kappa"] is None else f"{each['kappa']:.2f}"
        yield f"Agreement in '{name}' over {each['posts']:,} posts: Fleiss' kappa {kappa}"
    if report["memes"]:
        yield f"Rows with an image that carries writing: {report['memes']['count']:,}"
    yield ""
    findings = [(what, finding) for what, finding in _findings(report) if finding["count"]]
    for what, finding in findings:
        yield what
        yield from (f"  {example}" for example in finding["examples"][:SHOWN_EXAMPLES])
    if not findings:
        yield "No faults found."
    if written := report.get("written"):
        yield f"\nWrote {written['rows']:,} of {report['rows']:,} rows to {written['path']}"


def _counts(counts: dict[str, int]) -> str:
    shown = [f"{name[:40]} {count:,}" for name, count in list(counts.items())[:SHOWN_LABELS]]
    more = [f"and {len(counts) - SHOWN_LABELS:,} more"] if len(counts) > SHOWN_LABELS else []
    return ", ".join(shown + more) or "none"


def _findings(report: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for key, what in _FAULTS.items():
        yield f"{what}: {report[key]['count']:,}", report[key]
    for task, label in report["labels"].items():
        yield f"Rows with no label in '{task}': {label['empty']['count']:,}", label["empty"]
        yield f"Copies whose labels in '{task}' differ: {label['conflicts']['count']:,}", label["conflicts"]
    for kind, pairs in report["leaks"].items():
        for pair, finding in pairs.items():
            later, _, earlier = pair.split()
            share = f"{finding['count']:,} of {report['splits'].get(later, 0):,} {later} rows"
            yield f"Leak: {share} {_LEAKS[kind]} a {earlier} row", finding
