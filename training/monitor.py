"""What the chief does beside training: logs, validation, pictures, checkpoints and the closing lines."""

import math
import time
from pathlib import Path

import numpy as np

from foreframe.data.clips.source import Source
from foreframe.evaluation import scoring
from foreframe.evaluation.metrics import fair_crps
from foreframe.models.forecast import Forecaster
from foreframe.models.learner import Learner
from foreframe.reports import gallery, pages
from foreframe.reports.progress import Progress
from foreframe.reports.tensorboard import EventLog
from foreframe.reports.text import closing_lines
from foreframe.runs.cases import Case, Selection, cases, select
from foreframe.runs.checkpoints import Checkpoint, Checkpoints
from foreframe.runs.folder import Config, MetricsLog
from foreframe.training.loop import Outcome
from foreframe.utils.errors import RunError

_VALIDATION_CLIPS, _CLOSING_CLIPS, _SHOWN_CLIPS = 32, 64, 4
_SHOWN_SAMPLES, _CLOSING_SAMPLES = 3, 4
_PIXELS_OF_A_CLIP = 64 * 64  # Larger frames are validated on fewer clips.


class Monitor:
    """The chief's `loop.Recorder`. Making one writes config.json, and cuts the log back to the checkpoint."""

    def __init__(
        self, folder: Path, config: Config, source: Source, learner: Learner, resumed: Checkpoint | None
    ) -> None:
        self._folder, self._config, self._source, self._learner = folder, config, source, learner
        self._forecaster = Forecaster(learner.generator, config.scaling)
        self._checkpoints, self._log = Checkpoints(folder), MetricsLog(folder)
        self._first, self._best = (resumed.step, resumed.best_error) if resumed else (0, math.inf)
        self._split = "validation" if len(source.windows("validation")) else "train"
        if self._split == "train":
            print("Warning: too little data to hold any out, so pictures and scores are of training clips.")
        config.write(folder)
        if not resumed:
            pages.clear(folder)
        self._began = time.monotonic() - self._log.rewind(self._first).get("seconds", 0)
        self._events = EventLog(folder / "log")
        self._progress = Progress(config.settings.run.steps, done=self._first)
        self._newest_loss = ""

    def advance(self, step: int) -> None:
        """Moves the progress bar on."""
        self._progress.show(step, self._newest_loss)

    def record(self, step: int, metrics: dict[str, float], *, review: bool) -> None:
        """Logs a step's metrics. With `review`, it also validates, and draws the pictures and the page."""
        self._newest_loss = f"loss {metrics['loss']:.4g}"
        if review:
            metrics = metrics | self._validate(step)
        # A float16 step that overflowed has no gradient norm, and JSON has no infinity.
        metrics = {name: value for name, value in metrics.items() if math.isfinite(value)}
        self._log.append({"step": step, **metrics, "seconds": round(time.monotonic() - self._began, 3)})
        self._events.scalars(step, metrics)
        if review:
            self._show(step)

    def save(self, step: int) -> None:
        """Writes a checkpoint, once the log up to it is on disk."""
        self._log.sync()
        keep = self._config.settings.run.keep_checkpoints
        self._checkpoints.save(self._learner.state, step=step, best_error=self._best, keep=keep)

    def close(self) -> None:
        """Takes the progress bar off the terminal."""
        self._progress.close()

    def conclude(self, outcome: Outcome) -> None:
        """Scores the run briefly, and says how it did and where to look."""
        step, plan = outcome.step, self._config.settings.run
        if not gallery.sheet_path(self._folder, step).exists():
            self._show(step)
        result = scoring.score(
            # A trial of a few steps should not spend most of its time here.
            self._clips(min(_CLOSING_CLIPS, max(_SHOWN_CLIPS, step))),
            self._forecaster,
            self._config,
            step=step,
            samples=_CLOSING_SAMPLES,
            seed=plan.seed,
        )
        # Scores that the user asked for stay until the run has moved on.
        if step > self._first or not pages.stored_scores(self._folder):
            pages.publish(self._folder, self._config, result.scores, result.extremes)
        if step > self._first:
            seconds = time.monotonic() - self._began
            print(f"Trained to step {step} in {seconds:.0f} s; {outcome.input_share:.1%} went on waiting for input.")
        print(*closing_lines(result.scores), sep="\n")
        print(f"Look at {gallery.sheet_path(self._folder, step)} and {self._folder / 'index.html'}")

    def _clips(self, count: int) -> Selection:
        layout = self._source.layout
        pixels = math.prod(self._source.native) if self._source.options.fit == "patch" else layout.height * layout.width
        return select(self._source, self._split, max(2, min(count, 4 * count * _PIXELS_OF_A_CLIP // pixels)))

    def _cases(self, count: int, samples: int) -> list[Case]:
        return list(cases(self._clips(count), self._forecaster, samples=samples, seed=self._config.settings.run.seed))

    def _validate(self, step: int) -> dict[str, float]:
        """A pixel's squared error and, for an ensemble, its CRPS, in the data's units. The best weights are kept."""
        # One sample's error would prefer the blurriest checkpoint of a model that is trained to vary.
        ensemble = "patch_energy" in self._config.settings.loss.terms
        totals, count = dict.fromkeys(["mse", "crps"] if ensemble else ["mse"], 0.0), 0
        for case in self._cases(_VALIDATION_CLIPS, _CLOSING_SAMPLES if ensemble else 1):
            if not np.isfinite(case.samples).all():
                raise RunError(
                    f"Forecasts are not finite at step {step}; earlier checkpoints are kept. "
                    "Try a new --run with a lower --lr or with --clip_norm."
                )
            totals["mse"] += np.nansum(np.square(case.samples[0] - case.truth, dtype="float64"))
            if ensemble:
                totals["crps"] += np.nansum(fair_crps(case.samples, case.truth))
            count += np.isfinite(case.truth).sum()
        errors = {name: float(total / count) if count else math.nan for name, total in totals.items()}
        if (error := errors["crps" if ensemble else "mse"]) < self._best:
            self._best = error
            self._checkpoints.save_best(self._learner.weights, step=step, error=error)
        return {f"{self._split}_{name}": value for name, value in errors.items()}

    def _show(self, step: int) -> None:
        shown, plan = self._cases(_SHOWN_CLIPS, _SHOWN_SAMPLES), self._config.settings.run
        sigma = float(self._learner.sigma(step))

        def smooth(frames: np.ndarray) -> np.ndarray:
            valid = np.isfinite(frames)
            return np.where(valid, np.asarray(self._learner.smoothing(frames[None], sigma, valid[None]))[0], np.nan)

        caption = f"step {step}, {self._split} clips"
        sheet = gallery.save_step(
            self._folder, self._config, step, shown, caption=caption, smooth=smooth if sigma else None
        )
        # Events cannot be deleted, so pictures go to TensorBoard ever more rarely.
        if (step // plan.save_every).bit_count() <= 1 or step == plan.steps:
            self._events.image(step, "samples", sheet)
        pages.write_page(self._folder, self._config)
