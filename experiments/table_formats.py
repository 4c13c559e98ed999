"""Tables as text, JSON, CSV and LaTeX. Users' names are escaped, so they never act as markup or formulas."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, Literal, TypedDict

from tabulate import tabulate

# tabulate's LaTeX format would let a name that starts with [ or * run into the \\ of the row above.
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
LATEX |= {character: "\\" + character for character in "&%$#_{}"}


class Spread(TypedDict):
    """A spread is the mean over seeds and the sample standard deviation, which is None for a single seed."""

    mean: float
    std: float | None


Cell = str | int | float | Spread | None


def spread(values: Iterable[float]) -> Spread:
    values = list(values)
    return Spread(mean=fmean(values), std=stdev(values) if len(values) > 1 else None)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: int = 1  # these come first, and are aligned to the left
    best_in: Literal["column", "row"] | None = None  # the lowest error in each column or row is set in bold

    def cells(self) -> list[list[str]]:
        return [[format_cell(cell) for cell in row] for row in self.rows]

    def best(self) -> set[tuple[int, int]]:
        """Return the row and column of each lowest error. Errors that print the same are equal."""
        rivals: dict[int, dict[tuple[int, int], float]] = {}
        for row, cells in enumerate(self.rows if self.best_in else ()):
            for column, cell in enumerate(cells):
                if isinstance(error := cell["mean"] if isinstance(cell, dict) else cell, float):
                    rivals.setdefault(row if self.best_in == "row" else column, {})[row, column] = round(error, 2)
        return {place for errors in rivals.values() for place in errors if errors[place] == min(errors.values())}

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.header, row, strict=True)) for row in self.rows]

    def text(self) -> str:
        aligned = ["left" if column < self.text_columns else "right" for column in range(len(self.header))]
        return tabulate(self.cells(), self.header, "plain", disable_numparse=True, colalign=aligned)

    def csv(self) -> str:
        """Return the table as CSV at full precision, with a separate column for each standard deviation."""
        header: list[str] = []
        for title, cell in zip(self.header, self.rows[0] if self.rows else self.header, strict=True):
            header += [title, f"{title} sd"] if isinstance(cell, dict) else [title]
        rows: list[Sequence[object]] = [
            [part for cell in row for part in (cell.values() if isinstance(cell, dict) else [cell])]
            for row in self.rows
        ]
        text = io.StringIO()
        csv.writer(text).writerows(map(_escape_formula, row) for row in [header, *rows])
        return text.getvalue()

    def latex(self) -> str:
        """Return a tabular for the booktabs package."""
        cells = [list(map(_escape_latex, row)) for row in self.cells()]
        for row, column in self.best():
            cells[row][column] = rf"\textbf{{{cells[row][column]}}}"
        header, *rows = (" & ".join(row) + r" \\" for row in (map(_escape_latex, self.header), *cells))
        columns = ("l" * self.text_columns).ljust(len(self.header), "r")
        body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}", ""])


class Summary(dict[str, Any]):
    """What a command prints with --json. Printed, or shown in a notebook, it is the command's text."""

    text = ""

    def __str__(self) -> str:
        return self.text

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.text)


def format_cell(cell: Cell) -> str:
    if isinstance(cell, dict):
        return f"{cell['mean']:.2f}" + ("" if cell["std"] is None else f" ± {cell['std']:.2f}")
    if isinstance(cell, int | float):
        return f"{cell:,}" if isinstance(cell, int) else f"{cell:.2f}"
    return cell or ""


def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(LATEX))


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r\n]", cell) else cell
