"""Jobs that train tiny.py's network from a CSV file."""

import csv
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tiny
import yaml

NAMES = ["time", "mass [kg]", "a", "b", "c"]
KINDS = ["=SUM(A1)", 'elm, "wych"', "oak"]  # sorted
Rows = list[list[str]]


def measurements() -> np.ndarray:
    """The first column's spread is below what an f32 of its size can show."""
    return tiny.features().astype(np.float64) * [1, 1000, 1, 0.01, 1] + [1.7e9, 0, 5, 0, 0]


def rows(x: np.ndarray, labels: np.ndarray) -> Rows:
    body = [[KINDS[label], *map(repr, values.tolist())] for values, label in zip(x, labels, strict=True)]
    return [["kind", *NAMES], *body]


def as_plain(table: Rows, delimiter: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(table)
    return text.getvalue()


def as_spreadsheet(table: Rows) -> str:
    """With the columns reversed, too."""
    header, *body = (row[::-1] for row in table)
    numbers = [[field.replace(".", ",") for field in row] for row in body]
    blank = [""] * len(header)
    titled = [["Trees of May", *blank[1:]], blank, [f" {name.upper()}" for name in header], *numbers, blank]
    return "\ufeff" + as_plain(titled, ";")


def save(folder: Path, job: tiny.Job, text: str, target: tiny.Settings) -> Path:
    path = job.save(folder)
    settings = yaml.safe_load(path.read_text())
    settings["data"]["inputs"]["x"] = {"file": "trees.csv", "columns": NAMES, "standardize": True}
    settings["data"]["target"] = {"file": "trees.csv"} | target
    path.write_text(yaml.safe_dump(settings))
    (folder / "trees.csv").write_text(text)
    return path


def classifier(folder: Path, form: Callable[[Rows], str] = as_plain) -> Path:
    return save(folder, tiny.Job(), form(rows(measurements(), tiny.labels())), {"columns": ["kind"]})
