"""The rows of `evaluation.comparison` as tables: for the terminal and pages, spreadsheets, Markdown and LaTeX."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas

from foreframe.evaluation import score_names
from foreframe.reports.text import number, with_interval

Rows = Sequence[Mapping[str, Any]]
Cells = list[list[str]]
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}
_LATEX |= {"±": r"$\pm$", "↓": r"$\downarrow$", "↑": r"$\uparrow$", "→": r"$\to$"}
_REPEATED = ("mse_pixel", "mae_pixel", "ssim_openstl")  # Other forms of scores, which a paper has no room for.


def as_text(cell: str) -> str:
    """Quotes a user's text if a spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell


def means(rows: Rows, *, brief: bool = False) -> Cells:
    """Each score, with its deviation over seeds. If `brief`, only the scores of a paper, under short headings."""

    def cell(score: Mapping[str, Any]) -> str:
        return number(score["value"]) + (f" ± {score['deviation']:.2g}" if "deviation" in score else "")

    return _cells(rows, rows, cell, brief)


def differences(rows: Rows, *, brief: bool = False) -> Cells:
    """Each later row minus the first, with the paired 95% interval."""
    return _cells(rows, rows[1:], lambda score: with_interval(score["difference"]), brief)


def difference_heading(rows: Rows) -> str:
    """The title of the table of `differences`."""
    return f"Differences from {rows[0]['name']}, with paired 95% intervals"


def _cells(rows: Rows, shown: Rows, cell: Any, brief: bool) -> Cells:
    names = [name for name in score_names.shown(rows[0]["scores"]) if not (brief and name in _REPEATED)]
    header = [f"{score_names.short(name)} {score_names.arrow(name)}" for name in names]
    body = [[row["name"], *(cell(row["scores"][n]) if n in row["scores"] else "-" for n in names)] for row in shown]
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
        lines.append(line | {"scored_on": as_text(heading)})
    return _csv(lines)


def clips_as_csv(rows: Rows) -> str:
    """A line for each clip, unrounded. An undefined score is left empty."""
    return _csv([{**row, "sequence": as_text(row["sequence"])} for row in rows])


def _csv(lines: Rows) -> str:
    # As objects, whole numbers stay whole beside gaps, and file names need not be valid Unicode.
    return pandas.DataFrame(lines, dtype=object).to_csv(index=False, lineterminator="\r\n")


def _paper_tables(rows: Rows, heading: str) -> list[tuple[str, Cells]]:
    return [(heading, means(rows, brief=True)), (difference_heading(rows), differences(rows, brief=True))]


def as_markdown(rows: Rows, heading: str) -> str:
    """Two Markdown tables: the means, and then the differences."""

    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~!#])", r"\\\1", " ".join(text.split()))

    def table(title: str, cells: Cells) -> str:
        header, *body = (f"| {' | '.join(map(escaped, row))} |" for row in cells)
        return "\n".join([f"{escaped(title)}.", "", header, "|---" + "|--:" * (len(cells[0]) - 1) + "|", *body, ""])

    return "\n".join(table(*part) for part in _paper_tables(rows, heading))


def as_latex(rows: Rows, heading: str) -> str:
    """Two tables, which need the booktabs and graphicx packages."""

    def escaped(text: str) -> str:
        return "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split()))

    def table(title: str, cells: Cells) -> str:
        header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in cells)
        lines = [r"\begin{table}", rf"\caption{{{escaped(title)}.}}", r"\resizebox{\linewidth}{!}{%"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}", r"\toprule", header, r"\midrule", *body]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""])

    return "% Needs \\usepackage{booktabs,graphicx}\n" + "\n".join(
        table(*part) for part in _paper_tables(rows, heading)
    )
