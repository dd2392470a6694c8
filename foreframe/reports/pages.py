"""HTML pages: a run's index.html, and the page of `compare`. They need no server and no network."""

import contextlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from foreframe.evaluation import score_names
from foreframe.inference.cases import Case
from foreframe.inference.trained import Trained
from foreframe.reports import charts, gallery, tables, text
from foreframe.reports.plots import LINE_COLOURS
from foreframe.runs.folder import Config
from foreframe.utils.files import write_json, write_text

_TEMPLATES = Path(__file__).with_name("templates")
_VARIABLES_CHARTED = 6


def _template(name: str) -> jinja2.Template:
    """One of `templates/`, which escapes the values that it is filled with."""
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.globals["embedded"] = lambda name: (_TEMPLATES / name).read_text(encoding="utf-8")
    return pages.get_template(name)


def _render(template: str, path: Path, **values: Any) -> None:
    write_text(path, _template(template).render(values, colours=LINE_COLOURS))


def fragment(heading: str, cells: tables.Cells, lines: Sequence[str]) -> str:
    """HTML for a notebook: a table, whose header may be empty, and paragraphs below it."""
    return _template("fragment.html").render(heading=heading, cells=cells, lines=lines)


def _explained(names: Iterable[str]) -> list[str]:
    """The line under each heading of a table of these scores."""
    return ["", *(f"{score_names.words(name)}; {score_names.better(name)}" for name in names)]


def _lead_tables(rows: Mapping[str, text.Scores]) -> list[list[list[str]]]:
    return [text.by_lead(rows, name) for name in charts.lead_scores(rows)]


def write_comparison(
    path: Path,
    runs: Mapping[str, Trained],
    rows: tables.Rows,
    scores: Mapping[str, Any],
    settings: tables.Cells,
    view: Mapping[str, Any],
) -> None:
    """A self-contained page. `scores` has `heading`, `provenance`, `findings`, `by_variable` and `conventions`."""
    named = {row["name"]: row["scores"] for row in rows}
    shown = {
        "table": tables.means(rows),
        "explained": _explained(score_names.shown(rows[0]["scores"])),
        "leads": _lead_tables(named),
    }
    # A run has the colour of its row, which it shares with its other seeds.
    colours = {name: place for place, row in enumerate(rows) for name in row["runs"]}
    curves = charts.training({name: (run.folder, run.config) for name, run in runs.items()}, colours)
    _render(
        "compare.html",
        path,
        title=" · ".join(name for row in rows for name in row["runs"]),
        differences={"heading": tables.difference_heading(rows), "table": tables.differences(rows, brief=True)},
        settings=settings,
        scores={**scores, **shown, "variables": []},
        players={"samples": [view]},
        charts={"curves": curves, "leads": charts.by_lead(named), "diagnostics": []},
    )


def stored_scores(folder: Path) -> dict[str, Any] | None:
    """The content of a run's evaluation.json, or None if it is missing or damaged."""
    return _read(folder / "evaluation.json", "conventions")


def _read(path: Path, key: str) -> dict[str, Any] | None:
    """A JSON object that has `key`, or None."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        if isinstance(found := json.loads(path.read_bytes()), dict) and key in found:
            return found
    return None


def clear(folder: Path) -> None:
    """Removes the scores and pictures of a run that begins again."""
    gallery.thin(folder, 0, every=1)
    for path in (folder / "evaluation.json", *folder.glob("review/extremes.*")):
        path.unlink(missing_ok=True)


def publish(folder: Path, config: Config, scores: text.Scores, extremes: Sequence[Case]) -> None:
    """Writes evaluation.json and the pictures of the best and worst clips, and rebuilds index.html."""
    if extremes:
        caption = text.heading(scores)
        gallery.save_view(folder, "extremes", gallery.view(extremes, config, caption=caption), caption)
    write_json(folder / "evaluation.json", scores)
    write_page(folder, config)


def write_page(folder: Path, config: Config) -> None:
    """Rebuilds index.html from the files in the run folder."""

    def views(pattern: str) -> list[dict[str, Any]]:
        return [
            view | {"source": f"review/{path.stem}.png", "step": gallery.step_of(path)}
            for path in sorted(folder.glob(f"review/{pattern}.json"))
            if (view := _read(path, "caption")) and path.with_suffix(".png").exists()
        ]

    scores = stored_scores(folder)
    rows = text.forecasts(scores) if scores else {}
    each = text.variables(scores) if scores else {}
    diagnostics = charts.diagnostics(scores.get("diagnostics", {}) if scores else {})
    for variable, own in list(each.items())[:_VARIABLES_CHARTED]:
        diagnostics += charts.diagnostics(own["diagnostics"], f"{variable}: ")
    name = folder.resolve().name
    _render(
        "run.html",
        folder / "index.html",
        title=name,
        settings=config.settings.flat(),
        scores=scores
        and {
            "heading": text.heading(scores),
            "table": text.table(rows),
            "explained": _explained(text.columns(rows)),
            "provenance": text.provenance(scores),
            "by_variable": each and text.by_variable({"model": scores}),
            "variables": [_variable(*pair) for pair in each.items()],
            "leads": _lead_tables(rows),
            "findings": text.findings(scores),
            "conventions": scores["conventions"],
        },
        players={"samples": views("step-*"), "extremes": views("extremes")},
        charts={
            "curves": charts.training({name: (folder, config)}),
            "leads": charts.by_lead(rows),
            "diagnostics": diagnostics,
        },
    )


def _variable(name: str, scores: text.Scores) -> dict[str, Any]:
    rows = text.forecasts(scores)
    return {
        "heading": text.variable_heading(name, scores),
        "tables": [text.table(rows), text.by_lead(rows, "crps")],
        "findings": text.ensemble_lines(scores),
    }
