"""What the chief worker does besides training: logs, validation, pictures, checkpoints and the final scores."""

import contextlib
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.config import pretrained
from foreframe.data.clips.source import Source
from foreframe.evaluation import scoring, variables
from foreframe.evaluation.metrics import fair_crps
from foreframe.inference.cases import Case, Selection, cases, select
from foreframe.inference.trained import restored_forecaster, usual_checkpoint
from foreframe.models import stored_models
from foreframe.models.forecast import Forecaster
from foreframe.models.learner import Learner
from foreframe.reports import gallery, pages
from foreframe.reports.tensorboard import EventLog
from foreframe.reports.text import closing_lines
from foreframe.runs import migration
from foreframe.runs.checkpoints import Checkpoint, Checkpoints
from foreframe.runs.folder import Config, MetricsLog, read_digests, write_digests
from foreframe.runs.history import write_history
from foreframe.training import job_notes
from foreframe.training.loop import OnLog, Outcome, Silent
from foreframe.utils.errors import DataLost, RunError
from foreframe.utils.progress import Progress

_VALIDATION_CLIPS, _FINAL_CLIPS, _SHOWN_CLIPS = 32, 64, 4
_SHOWN_SAMPLES, _FINAL_SAMPLES = 3, 4
_PIXELS_OF_A_CLIP = 64 * 64  # Larger frames are validated on fewer clips.
# Training looks only at the middle of larger maps, since whole ones would take more memory than its steps do.
_LARGEST_MAP, _MIDDLE_SIDE = 600_000, 320
_FINAL_SHARE = 0.1  # With a time limit, the final scores may take this share of it.


class Monitor(Silent):
    """Records a run, on the chief. Creating it writes config.json and truncates the log to the checkpoint's step."""

    def __init__(
        self,
        folder: Path,
        config: Config,
        source: Source,
        learner: Learner,
        resumed: Checkpoint | None,
        on_log: OnLog = None,
    ) -> None:
        self._on_log = on_log
        self._folder, self._config, self._source, self._learner = folder, config, source, learner
        self._forecaster = Forecaster(learner.generator, config.scaling)
        self._checkpoints, self._log = Checkpoints(folder), MetricsLog(folder)
        self._first = resumed.step if resumed else 0
        self._best = resumed.best_error if resumed and self._checkpoints.best() else math.inf
        self._split = "validation" if len(source.windows("validation")) else "train"
        if self._split == "train":
            print(f"Warning: {source.why_empty('validation')} Pictures and scores are of training clips.")
        self._score = _validation_score(config)
        if not (resumed and (folder / "splits.csv").exists() and (folder / "splits.npz").exists()):
            write_history(folder, source, source.division)
        config.write(folder)
        if not resumed:
            pages.clear(folder)
            (folder / stored_models.FILE).unlink(missing_ok=True)
            learner.generator.store(folder)
        if not (resumed and read_digests(folder)):
            write_digests(folder, source.inventory.digests())
        last = self._log.rewind(resumed.step if resumed else -1)
        # A run that has validated in the data's units keeps to them, since its best score is in them.
        self._standardised = variables.are_several(config.layout.kind, config.layout.channels) and all(
            "standardised" in line for line in self._log.read() if f"{self._split}_mse" in line
        )
        self._began = time.monotonic() - last.get("seconds", 0)
        self._events: EventLog | None = None
        with _optional("write to TensorBoard"):
            self._events = EventLog(folder / "log")
        self._progress = Progress(config.settings.run.steps, done=self._first)
        self._newest_loss, self._validated_step = "", 0
        if f"{self._split}_mse" in last and not gallery.sheet_path(folder, self._first).exists():
            self._show(self._first)
        if config.settings.run.init_from and not resumed:
            # Training may never improve on the weights that it starts from.
            self.record(0, {}, review=True)

    def seconds(self) -> float:
        """The time spent training, over all launches."""
        return time.monotonic() - self._began

    def reconfigure(self, config: Config) -> None:
        """Stores a config whose number of steps has changed."""
        config.write(self._folder)
        self._config = config
        self._progress.set_total(config.settings.run.steps)

    def validations_since_best(self) -> int:
        """The number of validations since the best one, for early stopping."""
        errors = list(self._validations().values())
        return len(errors) - 1 - int(np.argmin(errors)) if errors else 0

    def advance(self, step: int) -> None:
        """Moves the progress bar on."""
        self._progress.show(step, self._newest_loss)

    def record(self, step: int, metrics: dict[str, float], *, review: bool) -> None:
        """Logs a step's metrics. With `review`, it also validates, and the next `save` draws the pictures."""
        self._newest_loss = f"loss {metrics['loss']:.4g}" if metrics else ""
        if review:
            try:
                metrics, self._validated_step = metrics | self._validate(step), step
            except DataLost:
                if step:
                    self.record(step, metrics, review=False)
                    self.save(step)
                raise
        # A float16 step that overflowed has no gradient norm, and JSON has no infinity.
        metrics = {name: value for name, value in metrics.items() if math.isfinite(value)}
        self._log.append(line := {"step": step, **metrics, "seconds": round(self.seconds(), 3)})
        if events := self._events:
            self._events = None  # After one failure it is left alone.
            with _optional("write to TensorBoard"):
                events.scalars(step, metrics)
                self._events = events
        if self._on_log:
            self._on_log(line)

    def save(self, step: int) -> None:
        """Writes a checkpoint, once the log up to it is on disk, and only then draws."""
        self._log.sync()
        keep = self._config.settings.run.keep_checkpoints
        self._checkpoints.save(self._learner.state, step=step, best_error=self._best, keep=keep)
        job_notes.leave("saved")
        if self._validated_step == step:
            self._show(step)

    def close(self) -> None:
        """Takes the progress bar off the terminal."""
        self._progress.close()

    def conclude(self, outcome: Outcome, *, minutes: float | None = None) -> None:
        """Scores the run briefly, and says how it did and where to look. `minutes` is the user's limit, if any."""
        step, options = outcome.step, self._config.settings.run
        if step > self._first:
            waiting = f"{outcome.input_share:.1%} went on waiting for input"
            print(f"Trained to step {step} in {self.seconds():.0f} s; {waiting}.")
        # A trial of a few steps should not spend most of its time here.
        clips, limits = self._clips(min(_FINAL_CLIPS, max(_SHOWN_CLIPS, step))), {}
        if minutes:
            limits = {"seconds": 60 * minutes * _FINAL_SHARE, "batch_size": 2}
            clips = clips._replace(numbers=np.random.default_rng(0).permutation(clips.numbers).tolist())
            print(
                f"Drawing {_SHOWN_CLIPS} clips, and scoring for about {limits['seconds']:.0f} s. Ctrl-C loses no step."
            )
        if not gallery.sheet_path(self._folder, step).exists():
            self._show(step)
        drawing: dict[str, Any] = {"samples": _FINAL_SAMPLES, "seed": options.seed} | limits
        used = self._checkpoints.pick(usual_checkpoint(self._folder, self._config))
        forecaster = self._forecaster if used.step == step else restored_forecaster(self._config, used)
        result = scoring.score(clips, forecaster, self._config, step=used.step, **drawing)
        with _optional("write the page"):
            # Scores that the user asked for stay until the run has moved on.
            if step > self._first or not pages.stored_scores(self._folder):
                pages.publish(self._folder, self._config, result.scores, result.extremes)
            else:
                pages.write_page(self._folder, self._config)
        print(*closing_lines(result.scores), *self._earlier_was_better(step, used), sep="\n")
        print(f"Look at {gallery.sheet_path(self._folder, step)} and {self._folder / 'index.html'}")

    def _validations(self) -> dict[int, float]:
        key = f"{self._split}_{self._score}"
        return {line["step"]: line[key] for line in self._log.read() if key in line}

    def _earlier_was_better(self, step: int, used: Checkpoint) -> list[str]:
        best, last = self._checkpoints.best(), self._validations().get(step)
        advice = "--checkpoint=best uses its weights."
        if used.step != step:
            advice = "It is what is scored and what predicts; --checkpoint=latest takes the last."
        if best is None or last is None or best.best_error >= last:
            return [] if used.step == step else [f"Step {used.step} has validated best. {advice}"]
        name = f"{'standardised ' * self._standardised}{self._split} {self._score.upper()}"
        return [f"Step {best.step} was better ({name} {best.best_error:.4g} against {last:.4g}). {advice}"]

    def _clips(self, count: int, *, overlapping: bool = False) -> Selection:
        patches, pixels = self._source.options.fit == "patch", self._source.largest
        count = max(2, min(count, 4 * count * _PIXELS_OF_A_CLIP // pixels))
        clips = select(self._source, self._split, count, every=1 if overlapping else None)
        clips = clips._replace(held_out=clips.held_out and self._source.division.history.complete)
        too_large = patches and pixels > _LARGEST_MAP and not migration.validates_whole_maps(self._config.reading)
        return clips._replace(side=_MIDDLE_SIDE) if too_large else clips

    def _cases(self, clips: Selection, samples: int) -> list[Case]:
        return list(cases(clips, self._forecaster, samples=samples, seed=self._config.settings.run.seed))

    def _validate(self, step: int) -> dict[str, float]:
        """A pixel's squared error and any CRPS, with several variables standardised. The best weights are kept."""
        ensemble = self._score == "crps"
        totals, count = dict.fromkeys(["mse", "crps"] if ensemble else ["mse"], 0.0), 0
        # A short film has only a clip or two end to end: too few to tell whether fine-tuning has helped.
        clips = self._clips(_VALIDATION_CLIPS, overlapping=pretrained.is_named(self._config.settings.run.init_from))
        drawn = self._cases(clips, _FINAL_SAMPLES if ensemble else 1)
        scales = variables.deviations((case.truth for case in drawn), self._config) if self._standardised else 1.0
        for case in drawn:
            if not np.isfinite(case.samples).all():
                raise RunError(
                    f"Forecasts are not finite at step {step}; earlier checkpoints are kept. "
                    "Try a new --run with a lower --lr or with --clip_norm."
                )
            totals["mse"] += np.nansum(np.square(case.samples[0] - case.truth, dtype="float64") / scales**2)
            if ensemble:
                totals["crps"] += np.nansum(fair_crps(case.samples, case.truth) / scales)
            count += np.isfinite(case.truth).sum()
        errors = {name: float(total / count) if count else math.nan for name, total in totals.items()}
        if (error := errors[self._score]) < self._best:
            self._best = error
            self._checkpoints.save_best(self._learner.weights, step=step, error=error)
        marks = {"standardised": 1.0} if self._standardised else {}
        return {f"{self._split}_{name}": value for name, value in errors.items()} | marks

    def _show(self, step: int) -> None:
        with _optional(f"draw step {step}"):
            self._draw(step)

    def _draw(self, step: int) -> None:
        shown, options = self._cases(self._clips(_SHOWN_CLIPS), _SHOWN_SAMPLES), self._config.settings.run
        sigma = float(self._learner.sigma(step))

        def smooth(frames: np.ndarray) -> np.ndarray:
            valid = np.isfinite(frames)
            return np.where(valid, np.asarray(self._learner.smoothing(frames[None], sigma, valid[None]))[0], np.nan)

        caption = f"step {step}, {self._split} clips"
        sheet = gallery.save_step(
            self._folder, self._config, step, shown, caption=caption, smooth=smooth if sigma else None
        )
        pages.write_page(self._folder, self._config)
        # Events cannot be deleted, so pictures go to TensorBoard ever more rarely.
        if self._events and ((step // options.save_every).bit_count() <= 1 or step == options.steps):
            self._events.image(step, "samples", sheet)


def _validation_score(config: Config) -> str:
    """The score that picks the best checkpoint.

    One sample's squared error would prefer the blurriest checkpoint of a model that is trained to vary.
    """
    varying = set() if migration.validates_by_mse(config.reading) else {"patch_energy", "energy", "crps", "cot"}
    return "crps" if varying.intersection(config.settings.loss.terms) else "mse"


@contextlib.contextmanager
def _optional(work: str) -> Iterator[None]:
    """Turns an error into a warning, for work that can be redone and must not end hours of training."""
    try:
        yield
    except (DataLost, BrokenPipeError):
        raise
    except Exception as error:
        print(f"Warning: could not {work} ({type(error).__name__}: {error}).")
