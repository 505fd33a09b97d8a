"""Measurements as CSV and JSON."""

import csv
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from lungseg import __version__
from lungseg.export.findings import NOTICE, Category, Findings, Row, Value
from lungseg.files import written_whole

FORMAT_VERSION = 1
SIGNIFICANT_DIGITS = 6  # Further digits are the noise of single precision.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?")


def write_measurements_csv(findings: Findings, path: Path) -> None:
    """Write one row a segment.

    Each repeats what holds for the study, so that tables of several studies can be stacked.
    """
    study = study_row(findings)
    rows = [{**row, **_category_columns(findings.categories_of(row.get("segment")))} for row in findings.rows]
    own = columns_of(rows)
    study = {f"study_{key}" if key in own else key: value for key, value in study.items()}
    write_csv([dict.fromkeys(own) | row | study for row in rows or [{}]], path)


def write_measurements_json(findings: Findings, path: Path) -> None:
    write_json(
        {
            "format_version": FORMAT_VERSION,
            **provenance(findings),
            "notice": NOTICE,
            "coordinate_system": "LPS millimetres, unless a key says RAS",
            "settings": findings.settings,
            "warnings": findings.warnings,
            "summary": findings.summary,
            "segments": findings.rows,
            "categories": [asdict(category) for category in findings.categories],
        },
        path,
    )


def study_row(findings: Findings) -> dict[str, Value]:
    return {
        **findings.summary,
        **_category_columns(findings.categories_of("")),
        "warnings": " ".join(findings.warnings),
        **provenance(findings),
    }


def provenance(findings: Findings) -> dict[str, str]:
    return {"method": findings.method, "model": findings.model, "lungseg_version": __version__}


def columns_of(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def write_csv(rows: Sequence[Row], path: Path, first: Sequence[str] = (), encoding: str = "utf-8") -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. ``first`` heads even an empty table."""
    columns = columns_of([dict.fromkeys(first), *rows])
    with written_whole(path) as scratch, scratch.open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def write_json(content: Mapping[str, Any], path: Path) -> None:
    with written_whole(path) as scratch:
        scratch.write_text(json.dumps(plain(content), indent=2) + "\n", encoding="utf-8")


def plain(value: Any) -> Any:
    """Built-in types in place of numpy's, numbers without their noise, and None in place of NaN and infinity."""
    if isinstance(value, np.generic | np.ndarray):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.{SIGNIFICANT_DIGITS}g}") if math.isfinite(value) else None
    return value


def _cell(value: Value) -> Value:
    is_formula = isinstance(value, str) and (value.startswith(_FORMULA_STARTS) or value.lstrip().startswith("="))
    return f"'{value}" if is_formula and not _NEGATIVE_NUMBER.fullmatch(str(value)) else plain(value)


def _category_columns(categories: Iterable[Category]) -> dict[str, Value]:
    columns: dict[str, Value] = {}
    for category in categories:
        columns |= {category.system: category.value, f"{category.system} reason": category.reason}
    return columns
