"""Low-dimensional series: CSV files with a row for each time step, or arrays [N,T,D]."""

import functools
import json
from pathlib import Path

import numpy as np

from foreframe.data.corpus import Corpus, Excerpt, Part
from foreframe.data.formats import arrays
from foreframe.data.io.array_files import ARRAY
from foreframe.data.io.cache import MappedArray, cached
from foreframe.data.io.tables import read_table
from foreframe.data.options import DataOptions
from foreframe.data.survey import Survey
from foreframe.utils.errors import UserError

_TABLE = r".*\.[ct]sv"


def recognises(survey: Survey) -> bool:
    """Whether there is any .csv or .tsv file."""
    return bool(survey.matching(_TABLE))


def read(options: DataOptions) -> Corpus:
    """Series as frames [T,1,1,D], a part for each table. Without tables, the reader of arrays takes over."""
    survey = Survey(options)
    files = survey.matching(_TABLE)
    if not files and survey.matching(ARRAY):
        return arrays.read(options)
    files = files or survey.require(".*" if survey.path.is_file() else _TABLE, "CSV files or arrays", None)
    if options.conditioning:
        raise UserError("--conditioning goes with arrays. Save the series as an array [N,T,D] too.")
    parts, metadata = [], []
    for path, split in survey.splits(files).items():
        folder = cached([path], ["table", options.columns], functools.partial(_convert, path, options), options)
        metadata.append(json.loads((folder / "facts.json").read_text()))
        if metadata[-1]["labels"] != metadata[0]["labels"]:
            raise UserError(f"{path} has the columns {metadata[-1]['labels']}, unlike {files[0].name}. Try --columns.")
        lengths = metadata[-1]["lengths"]
        read_rows = functools.partial(_read, MappedArray(folder / "values.npy"), np.cumsum([0, *lengths]))
        parts.append(Part(survey.name(path), lengths, read_rows, split))
    labels, unused = metadata[0]["labels"], metadata[0]["unused"]
    note = f"Columns {', '.join(labels)} (--columns)" + (f"; left out {', '.join(unused)}." if unused else ".")
    masked = any(table["gaps"] for table in metadata)
    return Corpus(parts=parts, kind="series", masked=masked, labels=labels, notes=[note])


def _convert(path: Path, options: DataOptions, folder: Path) -> None:
    table = read_table(path, options.columns.split(",") if options.columns else None)
    np.save(folder / "values.npy", table.values)
    metadata = {
        "labels": table.labels,
        "unused": table.unused,
        "lengths": table.lengths,
        "gaps": not np.isfinite(table.values).all(),
    }
    (folder / "facts.json").write_text(json.dumps(metadata))


def _read(values: MappedArray, starts: np.ndarray, sequence: int, times: np.ndarray) -> Excerpt:
    return Excerpt(values[starts[sequence] + times][:, None, None])
