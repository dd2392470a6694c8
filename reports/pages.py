"""The pages: a run's index.html, and what `compare` shares with it. They need no server and no network."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from foreframe.reports import gallery, text
from foreframe.runs.cases import Case
from foreframe.runs.folder import Config, MetricsLog
from foreframe.utils.files import write_json, write_text

_POINTS = 400
_CURVES = {
    "loss": "Loss",
    "validation_mse": "Validation MSE of a pixel",
    "validation_crps": "Validation CRPS of a pixel",
    "train_mse": "MSE of a pixel on training clips",
    "sigma": "Smoothing sigma",
    "lr": "Learning rate",
    "plan_diagonal": "Transport plan's mass on its diagonal",
    "marginal_error": "Sinkhorn marginal error",
}


def render(template: str, path: Path, **values: Any) -> None:
    """Fills one of `templates/` with these values, escaped, and writes it."""
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    write_text(path, pages.get_template(template).render(values))


def training_charts(runs: Mapping[str, Path]) -> list[dict[str, Any]]:
    """A chart for each metric, with a line for each run. Long runs are averaged down to a few hundred points."""
    logs = {name: MetricsLog(folder).read() for name, folder in runs.items()}
    charts = []
    for key, title in _CURVES.items():
        lines = []
        for name, log in logs.items():
            points = np.array([(line["step"], line[key]) for line in log if key in line])
            groups = np.array_split(points, min(len(points), _POINTS)) if len(points) else []
            lines.append({"name": name, "points": [group.mean(axis=0).tolist() for group in groups]})
        if any(line["points"] for line in lines):
            charts.append({"title": title, "axis": "step", "lines": lines})
    return charts


def lead_charts(rows: Mapping[str, text.Scores]) -> list[dict[str, Any]]:
    """MSE and SSIM against lead time, with a line for each forecast."""

    def line(label: str, score: text.Scores) -> dict[str, Any]:
        return {"name": label, "points": [[lead, v] for lead, v in enumerate(score["by_lead"], 1) if v is not None]}

    return [
        {"title": title, "axis": "lead time", "lines": [line(label, row[key]) for label, row in rows.items()]}
        for key, title in (("mse", "MSE of a frame"), ("ssim", "SSIM"))
        if all(key in row for row in rows.values())
    ]


def stored_scores(folder: Path) -> dict[str, Any] | None:
    """None if there are none, or if they have been damaged."""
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
    """Makes these the scores of the run folder, and these its best and worst clips."""
    if extremes:
        caption = text.heading(scores)
        gallery.save_view(folder, "extremes", gallery.view(extremes, config, caption=caption), caption)
    write_json(folder / "evaluation.json", scores)
    write_page(folder, config)


def write_page(folder: Path, config: Config) -> None:
    """Rebuilds index.html from the files in the run folder."""

    def views(pattern: str) -> list[dict[str, Any]]:
        found = {path: _read(path, "caption") for path in sorted(folder.glob(f"review/{pattern}.json"))}
        whole = {path: view for path, view in found.items() if view and path.with_suffix(".png").exists()}
        return [view | {"source": f"review/{path.stem}.png"} for path, view in whole.items()]

    scores = stored_scores(folder)
    rows = text.forecasts(scores) if scores else {}
    name = folder.resolve().name
    render(
        "run.html",
        folder / "index.html",
        title=name,
        settings=config.settings.flat(),
        scores=scores
        and {
            "heading": text.heading(scores),
            "table": text.table(rows),
            "findings": text.findings(scores),
            "conventions": scores["conventions"],
        },
        players={"samples": views("step-*"), "extremes": views("extremes")},
        charts={"curves": training_charts({name: folder}), "leads": lead_charts(rows) if rows else []},
    )
