"""The results of the Python API, which are plain dicts and arrays that a notebook also knows how to show."""

import base64
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.inference.prediction import Prediction, Summaries
from foreframe.inference.trained import Trained
from foreframe.reports import pages, text
from foreframe.reports.colouring import clips_that_fit
from foreframe.reports.predictions import write_picture

_SHOWN = 2  # Sequences in an animation.


class Scores(dict[str, Any]):
    """What evaluation.json would hold."""

    def _repr_html_(self) -> str:
        table = text.table(text.forecasts(self))
        return pages.fragment(text.heading(self), table, [*text.provenance(self), *text.findings(self)])


class Futures(np.ndarray):
    """Forecasts [N,samples,horizon,H,W,C]. Whatever is computed from them is a plain array."""

    _drawn: tuple[list[Prediction], Trained] | None = None

    @classmethod
    def of(cls, predictions: Sequence[Prediction], run: Trained) -> "Futures":
        """Stacks them, and keeps the contexts of the first few for the animation."""
        stacked = np.stack([one.samples for one in predictions])
        shown = predictions[: min(_SHOWN, clips_that_fit(run.config.layout))]
        futures = stacked.view(cls)
        futures._drawn = [one._replace(samples=row) for one, row in zip(shown, stacked, strict=False)], run
        return futures

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def _repr_html_(self) -> str | None:
        if self._drawn is None:
            return None
        predictions, run = self._drawn
        kind = "png" if run.config.layout.kind == "series" else "gif"
        with tempfile.TemporaryDirectory() as folder:
            write_picture(predictions, path := Path(folder, f"futures.{kind}"), Summaries(), run)
            encoded = base64.b64encode(path.read_bytes()).decode()
        return f'<img alt="Forecasts {list(self.shape)}" src="data:image/{kind};base64,{encoded}">'


def summary(run: Trained) -> str:
    """A run as HTML: what it is, and the verdict of its stored scores."""
    layout, settings = run.config.layout, run.config.settings
    facts = [
        ["Model", f"{settings.model.model} under {settings.loss.objective}"],
        ["Step", f"{run.checkpoint.step:,}"],
        ["Data", str(settings.data.data or settings.data.dataset or "-")],
        ["Clips", f"{layout.context}+{layout.horizon} frames, {layout.traits.frame_text.format_map(vars(layout))}"],
    ]
    scores = pages.stored_scores(run.results)
    current = scores and scores.get("step") == run.checkpoint.step
    lines = [text.heading(scores), *text.findings(scores)] if scores and current else []
    return pages.fragment(f"Run {run.folder}", [[], *facts], lines)
