"""The rows of `evaluation.comparison` as tables: for the terminal and pages, spreadsheets, Markdown and LaTeX."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas

from foreframe.evaluation import score_names
from foreframe.reports.text import with_interval

Rows = Sequence[Mapping[str, Any]]
Cells = list[list[str]]
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}
_LATEX |= {"±": r"$\pm$", "↓": r"$\downarrow$", "↑": r"$\uparrow$", "→": r"$\to$"}
_LATEX_START = r"""% Compile this file, or \input it into a paper that has \usepackage{booktabs,graphicx}.
\ifdefined\tablename \def\foreframestart{}\def\foreframeend{}\else
\def\foreframestart{\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}}
\def\foreframeend{\end{document}}\fi
\foreframestart
"""
_COSTS = {"parameters": "Parameters", "flops": "FLOPs"}
_REPEATED = ("mse_pixel", "mae_pixel", "ssim_openstl")  # Other forms of scores, which a paper has no room for.


def as_text(cell: str) -> str:
    """Quotes a user's text if a spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell


def means(rows: Rows, *, brief: bool = False) -> Cells:
    """Each score, with its deviation over seeds. If `brief`, only the scores of a paper, under short headings."""
    decimals = {name: _decimals(rows, name) for name in rows[0]["scores"]}

    def cell(name: str, score: Mapping[str, Any]) -> str:
        figures = [score[key] for key in ("value", "deviation") if score.get(key) is not None]
        return " ± ".join(f"{figure:.{decimals[name]}f}" for figure in figures) or "-"

    return _cells(rows, rows, cell, brief)


def _decimals(rows: Rows, name: str) -> int:
    """The same for a whole column: those that give the first row's value, or else the largest, four digits."""
    values = [abs(row["scores"].get(name, {}).get("value") or 0) for row in rows]
    scale = values[0] if score_names.better(name) != score_names.ZERO and values[0] else max(values)
    return max(0, 3 - math.floor(math.log10(scale))) if scale else 0


def _best(rows: Rows, name: str) -> list[bool]:
    """Whether each row has the best value of a score, as far as the table's decimals show."""
    values = [row["scores"].get(name, {}).get("value") for row in rows]
    ideal = {score_names.ONE: 1, score_names.ZERO: 0}.get(better := score_names.better(name))
    sign, decimals = -1 if better == score_names.HIGHER else 1, _decimals(rows, name)
    rounded = [None if value is None else round(value, decimals) for value in values]
    errors = [math.inf if one is None else sign * one if ideal is None else abs(one - ideal) for one in rounded]
    return [error == min(errors) < math.inf for error in errors]


def differences(rows: Rows, *, brief: bool = False) -> Cells:
    """Each later row minus the first, with the paired 95% interval."""
    return _cells(rows, rows[1:], lambda _, score: with_interval(score["difference"]), brief)


def difference_heading(rows: Rows) -> str:
    """The title of the table of `differences`."""
    return f"Differences from {rows[0]['name']}, with paired 95% intervals"


def _names(rows: Rows, brief: bool) -> list[str]:
    return [name for name in score_names.shown(rows[0]["scores"]) if not (brief and name in _REPEATED)]


def _cells(rows: Rows, shown: Rows, cell: Any, brief: bool) -> Cells:
    names = _names(rows, brief)
    header = [f"{score_names.short(name)} {score_names.arrow(name)}" for name in names]
    body = [[row["name"], *(cell(n, row["scores"][n]) if n in row["scores"] else "-" for n in names)] for row in shown]
    return [["", *header], *body]


def as_csv(rows: Rows, heading: str) -> str:
    """Every figure in a column of its own, unrounded."""
    lines = []
    for row in rows:
        line = {"name": as_text(row["name"]), "runs": len(row["runs"])}
        for name in rows[0]["scores"]:
            score = row["scores"].get(name, {})
            line |= {name: score.get("value"), f"{name}_deviation": score.get("deviation")}
            line[f"{name}_low"], line[f"{name}_high"] = score.get("interval", (None, None))
            difference, key = score.get("difference", {}), f"{name}_difference"
            line[key] = difference.get("value")
            line[f"{key}_low"], line[f"{key}_high"] = difference.get("interval", (None, None))
        lines.append(line | {name: row.get(name) for name in _COSTS} | {"scored_on": as_text(heading)})
    return _csv(lines)


def clips_as_csv(rows: Rows) -> str:
    """A line for each clip, unrounded. An undefined score is left empty."""
    return _csv([{**row, "sequence": as_text(row["sequence"])} for row in rows])


def _csv(lines: Rows) -> str:
    # As objects, whole numbers stay whole beside gaps, and file names need not be valid Unicode.
    return pandas.DataFrame(lines, dtype=object).to_csv(index=False, lineterminator="\r\n")


def _paper_tables(rows: Rows, heading: str, *, escaped: Callable[[str], str], bold: str) -> list[tuple[str, Cells]]:
    """The title and the cells of the means and of the differences. `bold` is a format for the best value."""
    first, second = ([[*map(escaped, row)] for row in table(rows, brief=True)] for table in (means, differences))
    for column, name in enumerate(_names(rows, brief=True), 1):
        for cells, is_best in zip(first[1:], _best(rows, name), strict=True):
            cells[column] = bold.format(cells[column]) if is_best else cells[column]
    if any(row.get("parameters") for row in rows):
        first[0][1:1] = _COSTS.values()
        for cells, row in zip(first[1:], rows, strict=True):
            cells[1:1] = [_with_prefix(row.get(name)) for name in _COSTS]
    return [(escaped(heading), first), (escaped(difference_heading(rows)), second)]


def _with_prefix(count: int | None) -> str:
    """Such as 46.8M."""
    if not count:
        return "-"
    thousands = min(int(math.log10(count)) // 3, 4)
    return f"{count / 1000**thousands:.1f}{'kMGT'[thousands - 1]}" if thousands else str(count)


def as_markdown(rows: Rows, heading: str) -> str:
    """Two Markdown tables: the means, and then the differences."""

    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~!#])", r"\\\1", " ".join(text.split()))

    def table(title: str, cells: Cells) -> str:
        header, *body = (f"| {' | '.join(row)} |" for row in cells)
        return "\n".join([f"{title}.", "", header, "|---" + "|--:" * (len(cells[0]) - 1) + "|", *body, ""])

    return "\n".join(table(*part) for part in _paper_tables(rows, heading, escaped=escaped, bold="**{}**"))


def as_latex(rows: Rows, heading: str) -> str:
    """Two tables. The file compiles by itself, and a paper that loads booktabs and graphicx can \\input it."""

    def escaped(text: str) -> str:
        return "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split()))

    def table(title: str, cells: Cells) -> str:
        header, *body = (" & ".join(row) + r" \\" for row in cells)
        lines = [r"\begin{table}", rf"\caption{{{title}.}}", r"\resizebox{\linewidth}{!}{%"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}", r"\toprule", header, r"\midrule", *body]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""])

    tables = (table(*part) for part in _paper_tables(rows, heading, escaped=escaped, bold=r"\textbf{{{}}}"))
    return "\n".join([_LATEX_START, *tables, r"\foreframeend", ""])
