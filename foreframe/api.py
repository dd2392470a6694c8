"""The Python API. Flags become keywords, and mistakes raise `UserError`. It handles no signal and never exits."""

import functools
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from foreframe import notebook
from foreframe.config.keywords import Data, as_flags, as_request
from foreframe.config.request import Request
from foreframe.control import Plan
from foreframe.data.clips.source import Source
from foreframe.evaluation.scoring import score_run
from foreframe.inference.contexts import Contexts
from foreframe.inference.export import export
from foreframe.inference.inputs import open_new_source
from foreframe.inference.opening import open_run
from foreframe.inference.plans import Plans
from foreframe.inference.prediction import Predictions, of_one_size
from foreframe.jobs.predict import write
from foreframe.models import backends, stored_models
from foreframe.stream import Stream
from foreframe.training import trainer
from foreframe.training.stopping import Stopper
from foreframe.utils.clip import Layout, concatenate
from foreframe.utils.errors import RunError, UserError

if TYPE_CHECKING:
    from foreframe.environment import Environment, Reward
    from foreframe.models.forecast import Forecast

Folder = str | os.PathLike[str]
_LOADING = ("checkpoint", "backend", "model", "require_gpu", "cpu_devices")
_WRITING = ("output", "quantiles", "plain", "with_context", "with_truth", "fps")


def train(
    data: Data | None = None,
    *,
    stop: Callable[[], bool] | None = None,
    on_log: Callable[[dict[str, float]], None] | None = None,
    **flags: Any,
) -> "Run":
    """Trains a run, or resumes it, as `python main.py` does with the same flags.

    Args:
        data: A file or folder, or an array such as [N,T,H,W,C]. `conditioning` may be an array too.
        stop: Asked after every step. When it returns true, the run is saved and returned.
        on_log: Gets each line of metrics.jsonl as a dict, once it is written.
        flags: Any flag of the train job. `model` may be a Keras model, a function or a class, and `objective` a class.
    """
    request = as_request("train", flags | {"data": data})
    ending = trainer.train(request, Stopper(request.launch.max_minutes, stop), on_log=on_log)
    return load(ending.folder, model=request.flags.get("model"))


def load(run: Folder, **flags: Any) -> "Run":
    """Opens a run folder, or "pretrained" for the weights that ship with Foreframe.

    The flags are `checkpoint`, `backend`, `require_gpu`, `cpu_devices` and `model`. A run with a generator of your own
    opens only if `model` names it, by its class or its import path.
    """
    if foreign := sorted(flags.keys() - set(_LOADING)):
        raise UserError(f"load takes {', '.join(_LOADING)}, got {foreign[0]}.")
    return Run(as_request("predict", flags | {"run": run}))


def predict(run: Folder, context: Data, **flags: Any) -> np.ndarray:
    """`load` and `Run.predict` in one call."""
    loading = {name: flags.pop(name) for name in _LOADING if name in flags}
    return load(run, **loading).predict(context, **flags)


def evaluate(run: Folder, **flags: Any) -> dict[str, Any]:
    """`load` and `Run.evaluate` in one call."""
    loading = {name: flags.pop(name) for name in _LOADING if name in flags}
    return load(run, **loading).evaluate(**flags)


def read(data: Data | None = None, **flags: Any) -> Source:
    """Opens data as training would, with the flags of the inspect job.

    `source.clips(source.windows("test"), [0, 1])` is then a `Clip` of two test clips, in the data's units.
    """
    return open_new_source(as_request("inspect", flags | {"data": data}))


class Run:
    """A trained run, with the weights of one checkpoint in memory. `train` and `load` make one."""

    def __init__(self, request: Request) -> None:
        self._opening, self._trained = request, open_run(request)
        self._forecaster = self._trained.forecaster
        self.folder: Path = self._trained.folder
        self.step: int = self._trained.checkpoint.step
        self.settings: dict[str, Any] = self._trained.config.settings.flat()
        self.labels: list[str] = self._trained.config.classes  # The classes that it was trained on, if any.
        self.layout: Layout = self._trained.config.layout

    def __repr__(self) -> str:
        return f"<Run {self.folder}: {self.settings['model']} at step {self.step}>"

    def _repr_html_(self) -> str:
        return notebook.summary(self._trained)

    def predict(
        self,
        context: Data,
        *,
        horizon: int | None = None,
        samples: int | None = None,
        seed: int | None = None,
        conditioning: Data | None = None,
        **flags: Any,
    ) -> np.ndarray:
        """Continues each sequence from its last frames: float32 [N,samples,horizon,H,W,C] in the data's units.

        Readings whose changes float32 would lose come as float64.

        Args:
            context: An array [T,H,W,C] or [N,T,H,W,C], or a file or folder. It is resized as in training.
            horizon, seed: Unset, the run's.
            samples: Unset, 1; with `mean=True`, which returns their mean as a single sample, 8.
            conditioning: For a conditioned run, a row for each frame of context and horizon: [N,K+horizon,A].
            flags: Those of the predict job, such as `passes`, `label`, `text`, `stride` or `axes`.
                With `output`, the file that the job would write is written too.
        """
        flags |= {"horizon": horizon, "samples": samples, "seed": seed}
        writes = flags.get("output") is not None
        request = self._request("predict", flags, writes=writes, input=context, conditioning=conditioning)
        trained = self._trained.fitted(request)
        found = write(trained, request, keep=True).predictions if writes else Predictions(trained, request)
        return notebook.Futures.of(list(of_one_size(found.first(found.count))), trained)

    def stream(self, **flags: Any) -> Stream:
        """Takes live frames one at a time, and forecasts from the newest. The flags are those of `predict`."""
        if self.layout.vectors or self.layout.maps:
            raise UserError("A stream takes frames alone. For a conditioned run, call `start`.")
        stride = flags.pop("stride", None) or self.settings["stride"]
        self._request("predict", flags | {"stride": stride})
        context = flags.get("context") or self.layout.context
        return Stream(functools.partial(self.predict, **flags), context=context, stride=stride)

    def start(
        self,
        context: Data,
        *,
        samples: int = 1,
        seed: int | None = None,
        conditioning: Data | None = None,
        **flags: Any,
    ) -> "Forecast":
        """Begins a forecast that advances a frame at a time, under actions that are chosen as it goes.

        The arguments are those of `predict`, but `conditioning` covers the context alone. For actions those
        are the K-1 between its frames, since the one taken at the last frame goes to `Forecast.advance`.
        """
        from foreframe.inference.live import LiveForecast

        if not self.layout.traits.stepwise:
            raise UserError(f"A run of {self.layout.traits.noun} predicts whole futures. Call `predict`.")
        _refuse_passes(flags)
        flags |= {"samples": samples, "seed": seed}
        request = self._request("predict", flags, input=context, conditioning=conditioning)
        trained = self._trained.fitted(request)
        contexts = list(Contexts(trained, request, horizon=0))
        clips, said = [one.clip for one in contexts], [one.words for one in contexts if one.words is not None]
        if len({clip.frames.shape for clip in clips}) > 1:
            raise UserError("The contexts differ in size. Start a forecast for each.")
        clip = concatenate(clips)
        if self._trained.config.actions and clip.vectors is not None:
            clip = clip._replace(vectors=clip.vectors[:, 1:])  # No action leads to the first frame.
        words = np.concatenate(said) if said else None
        seed = self._trained.seed_of(request)
        return LiveForecast(trained, clip, samples=samples, seed=seed, words=words)

    def plan(
        self,
        context: Data,
        goal: Data | None = None,
        *,
        cost: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
        conditioning: Data | None = None,
        guess: np.ndarray | None = None,
        **flags: Any,
    ) -> Plan:
        """Finds the actions that lead each context to a goal, or at least cost.

        Args:
            context: As for `predict`.
            goal: A frame [H,W,C], one for each sequence, or a file. NaN marks what does not matter.
            cost: In place of a goal: futures [P,T,H,W,C] and their actions [P,T,A] -> [P].
            conditioning: The K-1 actions between the context's frames.
            guess: Actions [N,T,A] around which to begin, such as the rest of the last plan.
            flags: Those of the plan job, such as `horizon`, `candidates`, `rounds`, `samples` and `seed`.
        """
        request = self._request("plan", flags, input=context, goal=goal, conditioning=conditioning)
        found = list(Plans(self._trained, request, cost=cost, guess=guess))
        frames = np.stack([one.samples for one in of_one_size(one.expected for one in found)])
        return Plan(np.stack([one.actions for one in found]), frames, np.array([one.cost for one in found]))

    def environment(
        self,
        reward: "Reward",
        *,
        starts: Data | None = None,
        conditioning: Data | None = None,
        steps: int | None = None,
        **flags: Any,
    ) -> "Environment":
        """A Gymnasium environment, each of whose steps is a frame that the run predicts under the action.

        Args:
            reward: Of the new observation and the action: a number, or a number and whether the episode is over.
            starts: The contexts to begin from, as for `predict`. Unset, those of the run's training split.
            conditioning, flags: For `starts`, as for `start`.
            steps: After which an episode is truncated; unset, the run's horizon.
        """
        from foreframe.environment import Environment

        _refuse_passes(flags)
        if starts is None and (flags or conditioning is not None):
            raise UserError(f"{next(iter(flags), 'conditioning')} has no effect without starts.")
        request = self._request("predict", flags, input=starts, conditioning=conditioning)
        found = None if starts is None else list(Contexts(self._trained, request, horizon=0, needs_conditioning=False))
        return Environment(self._trained, reward, starts=found, steps=steps)

    def evaluate(self, data: Data | None = None, **flags: Any) -> dict[str, Any]:
        """Scores the run, by default on its own test clips, and returns what evaluation.json would hold.

        It takes the flags of the evaluate job, such as `split`, `samples` and `horizon`, and writes nothing.
        """
        request = self._request("evaluate", flags, data=data)
        return notebook.Scores(score_run(self._trained.fitted(request), request).scores)

    def export(
        self,
        output: Folder | None = None,
        *,
        height: int | None = None,
        width: int | None = None,
        horizon: int | None = None,
    ) -> Path:
        """Writes an .onnx file or a SavedModel, by default to `export` in the run folder, and returns its path."""
        flags = as_flags(
            {"output": output or self._trained.results / "export", "height": height, "width": width, "horizon": horizon}
        )
        if backends.in_use() == "tensorflow":
            self._trained.check(request := Request(job="export", flags=flags))
            return export(self._trained, request).folder
        # Keras has one backend in a process, and only TensorFlow exports.
        flags |= {name: value for name, value in self._opening.flags.items() if name in ("run", "checkpoint", "model")}
        if stored_models.is_stored(flags.get("model", "")):
            del flags["model"]
        command = [sys.executable, "-m", "foreframe", "export", *(f"--{name}={value}" for name, value in flags.items())]
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
        if done.returncode:
            raise RunError(f"The export failed. {done.stderr.strip().removeprefix('Error: ')}")
        return Path(flags["output"]).absolute()

    def _request(self, job: str, flags: dict[str, Any], *, writes: bool = False, **inputs: Data | None) -> Request:
        """A request that has been checked against the run."""
        for_files = [] if writes else [*_WRITING, *(["thresholds"] if job == "predict" else [])]
        if fixed := sorted(name for name in ("run", *_LOADING, *for_files) if flags.get(name) is not None):
            raise UserError(f"{fixed[0]} has no effect here: a loaded run returns its result, from its own weights.")
        if any(isinstance(flags.get(name), list | tuple) for name in ("label", "text")):
            raise UserError("A call takes one label or one text, for all its sequences.")
        self._trained.check(request := as_request(job, flags | inputs))
        return request


def _refuse_passes(flags: dict[str, Any]) -> None:
    if "passes" in flags:
        raise UserError("passes divides a whole horizon, and has no effect on a forecast that goes frame by frame.")
