"""The tables and charts of `compare`."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas
import pytest
from PIL import Image

from foreframe.reports import charts, tables
from foreframe.runs.checkpoints import Checkpoints

NAME = "=a_b & 50% [x] $y$|z"


def variant(trained, name, shift, **settings):
    """A copy of the run with other settings, whose weights are all moved by `shift`."""
    folder = Path(shutil.copytree(trained, name))
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | settings))
    weights = {key: value + shift for key, value in Checkpoints(folder).newest().arrays("generator/").items()}
    Checkpoints(folder).save(weights, step=6, best_error=0, keep=3)
    return name


def test_compare_joins_seeds_pairs_its_differences_and_writes_every_format(cli, trained):
    runs = [variant(trained, f"base-seed{seed}", 0.002 * seed, seed=seed) for seed in (1, 2)]
    runs.append(variant(trained, NAME, 0.0031, lr=0.1))

    cli("compare", *runs, "--max_clips=12", "--samples=2", "--output=out/t.json", "--formats=csv,md,tex,pdf,png")

    found, table = json.loads(Path("out/t.json").read_text()), pandas.read_csv("out/t.csv")
    each = [found["runs"][name]["model"]["sample_mean"]["mse"]["value"] for name in runs]
    assert table.name[:3].tolist() == ["base (2 seeds)", f"'{NAME} (step 6)", "last frame"]
    assert table.mse[0] == pytest.approx(np.mean(each[:2]))
    assert table.mse_deviation[0] == pytest.approx(np.std(each[:2], ddof=1))
    assert table.mse_difference[1] == pytest.approx(each[2] - np.mean(each[:2]))
    # Clips differ far more than the runs do, which only a paired interval can see past.
    assert table.mse_difference_high[1] - table.mse_difference_low[1] < (table.mse_high[1] - table.mse_low[1]) / 3
    assert r"| =a\_b \& 50% \[x\] \$y\$\|z (step 6) |" in Path("out/t.md").read_text()
    assert r"=a\_b \& 50\% {[}x{]} \$y\$\textbar{}z (step 6) &" in Path("out/t.tex").read_text()
    assert Path("out/t.tex").read_text().isascii()
    weights = Checkpoints(Path(NAME)).newest().arrays("generator/").values()
    assert table.parameters[1] == pytest.approx(sum(weight.size for weight in weights), rel=0.01)
    assert table.flops[1] > table.parameters[1]
    assert any(line.startswith("Choose ") and "validation clips" in line for line in found["findings"])
    assert Path("out/t.pdf").read_bytes().startswith(b"%PDF")
    assert Image.open("out/t.png").width > 1000
    cli("compare", *runs, "--formats=doc", error="must end in")


ROWS = [
    {"name": name, "runs": [name], "parameters": size, "flops": size and 100 * size, "scores": scores}
    for name, size, values in [("a & b", 46_771_234, (9.87654, 0.7, 0.9)), ("last", None, (123.4, 0.8, 1.2))]
    for cells in [[{"value": value, "difference": {"value": 0, "interval": (0, 0)}} for value in values]]
    for scores in [dict(zip(("mse", "ssim", "sharpness"), cells, strict=True))]
]


def test_a_papers_table_has_costs_even_decimals_and_the_best_in_bold():
    lines = tables.as_markdown(ROWS, "Title").splitlines()

    assert lines[2] == "|  | Parameters | FLOPs | MSE/frame ↓ | SSIM ↑ | sharpness →1 |"
    assert lines[4] == r"| a \& b | 46.8M | 4.7G | **9.877** | 0.7000 | **0.9000** |"
    assert lines[5] == "| last | - | - | 123.400 | **0.8000** | 1.2000 |"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("name", ["table", "paper"])
def test_the_latex_compiles_alone_and_within_a_paper(name, tmp_path):
    (tmp_path / "table.tex").write_text(tables.as_latex(ROWS, NAME))
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(start + r"\input{table}\typeout{The paper goes on}\end{document}")

    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", name], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout
    assert ("The paper goes on" in done.stdout) == (name == "paper")


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-x", "@a", " =1", "\tx"])
def test_a_name_never_becomes_a_formula(cell):
    assert tables.as_text(cell) == f"'{cell}"


def test_a_baseline_that_is_far_off_does_not_set_the_axis():
    values = {"model": [7.3, 7.5], "last frame": [8.3, 9.0], "all black": [2191, 2191]}

    (chart,) = charts.by_lead({name: {"mse": {"by_lead": leads}} for name, leads in values.items()})

    assert chart["limits"] == [7.3, 9.0]
    assert [line.get("beyond") for line in chart["lines"]] == [None, None, True]
