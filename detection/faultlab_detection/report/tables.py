"""The leaderboard as text, and tables as CSV."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from faultlab_datasets.files import PathLike, replacing
from faultlab_detection.report.page import number, percent

_HEADINGS = (
    "#",
    "detector",
    "found",
    "false alarms",
    "median ms",
    "p95 ms",
    "F1",
    "type",
    "km",
    "s",
)
_FORMULA_STARTS = r"^(?=\s*[=+\-@]|[\t\r])"


def leaderboards(meters: Mapping[str, Mapping[str, Any]]) -> str:
    if len(meters) == 1:
        return _leaderboard(*meters.values())
    return "\n\n".join(f"At {meter}\n{_leaderboard(at)}" for meter, at in meters.items())


def write_csv(path: PathLike, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    table = table.copy()
    for column in table.select_dtypes(["object", "string"]):
        table[column] = _inert(table[column].astype("string"))
    table.columns = _inert(table.columns)
    with replacing(path) as draft:
        table.to_csv(draft, index=False, lineterminator="\r\n", errors="replace")


def _inert(texts: Any) -> Any:
    return texts.str.replace(_FORMULA_STARTS, "'", regex=True)


def _leaderboard(entries: Mapping[str, Any]) -> str:
    rows = [_HEADINGS, *(_row(name, entry) for name, entry in entries.items())]
    widths = [max(len(row[k]) for row in rows if k < len(row)) for k in range(len(_HEADINGS))]
    lines = [
        "  ".join(
            cell.ljust(widths[k]) if k == 1 else cell.rjust(widths[k]) for k, cell in enumerate(row)
        )
        for row in rows
    ]
    remarks = [
        _printable(f"{name}: {remark}")
        for name, entry in entries.items()
        for remark in (entry["notes"] if entry["status"] == "ok" else [entry["message"]])
    ]
    return "\n".join(lines + [""] * bool(remarks) + remarks)


def _row(name: str, entry: Mapping[str, Any]) -> tuple[str, ...]:
    if entry["status"] != "ok":
        return "", _printable(name), entry["status"]
    latency_ms = [number(entry["latency_ms"][level], ".2f") for level in ("median", "p95")]
    return (
        str(entry["rank"]),
        _printable(name),
        f"{entry['detected']}/{entry['faults']}",
        percent(entry["false_alarm_rate"]),
        *(latency_ms if entry["causal"] else [f"({text})" for text in latency_ms]),
        number(entry["sample"]["f1"], ".3f"),
        percent(entry["type_accuracy"]),
        number(entry["location_mae_km"], ".2f"),
        f"{entry['seconds']:.1f}",
    )


def _printable(text: str) -> str:
    """One line, with nothing that a terminal would act on."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
