"""One launch of training: settle the settings, open the data, build or restore the learner, and run the loop."""

import contextlib
import dataclasses
import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from foreframe.config import pretrained
from foreframe.config.request import Request, start_backend
from foreframe.config.resolve import choose_preset, data_options, resolve, unused_flag_warnings
from foreframe.config.settings import MAY_CHANGE, LaunchOptions
from foreframe.data.clips.source import Source
from foreframe.data.options import MAX_VALUES
from foreframe.inference.inputs import open_new_source
from foreframe.models import backends
from foreframe.models.backends import cards
from foreframe.runs import history, outputs
from foreframe.runs.checkpoints import Checkpoints, named
from foreframe.runs.folder import Config, locked
from foreframe.runs.stored_settings import parent_settings, resumed_settings
from foreframe.training import fine_tuning
from foreframe.training.loader import placed_batches
from foreframe.training.loop import OnLog, Outcome, Silent, run_steps
from foreframe.training.run_length import RunLength, rescheduled
from foreframe.training.stopping import Stop, Stopper
from foreframe.training.workers import Team
from foreframe.utils.errors import LostWorker, RunError, UserError

_MEMORY_FLAGS = "--batch_size, --height, --width, --horizon or --g_filter_size, or try --recompute or --precision"
_CALIBRATION_CLIPS, _CALIBRATION_VALUES = 128, 2**24


class Ending(NamedTuple):
    """Where the run lies, and why it stopped short of its last step, if it did."""

    folder: Path
    stop: Stop


def train(
    request: Request, stopper: Stopper, *, on_stuck: Callable[[LostWorker], None] | None = None, on_log: OnLog = None
) -> Ending:
    """Trains or resumes the run that a request describes. `workers.Team` explains `on_stuck`."""
    launch, request = request.launch, _with_checkpoint_in_path(request)
    if "data" in request.flags and not Path(request.flags["data"]).exists():
        data_options(request.flags)  # Says where to get it, without waiting for the backend.
    device = start_backend(launch)
    team = Team(timeout=launch.worker_timeout, on_stuck=on_stuck)
    team.connect(collectives=launch.collectives)
    with contextlib.ExitStack() as stack:
        if not team.chief:
            stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        folder, stored = _locate(request)
        config, source = _resumed_run(request, folder, stored) if stored else _new_run(request)
        with team.chief_only():
            if team.chief:
                stack.enter_context(locked(folder))
        backend = backends.active().name
        replicas = f" ({team.replicas.count} replicas in {team.size} processes)" if team.replicas.count > 1 else ""
        print(f"Device: {device}{replicas}, on {backend}")
        if device == "CPU" and (reason := cards.why_unused(backend)):
            print(f"Warning: training on the CPU. {reason}")
        if (device, backend) == ("CPU", "tensorflow") and config.settings.model.xla:
            print("Warning: on a CPU, --xla makes convolutions many times slower.")
        print(_describe(source), *source.notes, *unused_flag_warnings(request.flags, config.settings), sep="\n")
        for warning in [] if stored else fine_tuning.warnings(request.flags, source):
            print(warning)
        with backends.memory_advice(_MEMORY_FLAGS):
            return Ending(folder, _train(folder, config, stored, source, team, stopper, on_log))


def _with_checkpoint_in_path(request: Request) -> Request:
    """A run stores --init_from and --checkpoint as one path."""
    flags = dict(request.flags)
    if (which := flags.pop("checkpoint", "latest")) != "latest" and not pretrained.is_named(flags["init_from"]):
        flags["init_from"] = str(Checkpoints(named(flags["init_from"])[0]).path(which))
    return dataclasses.replace(request, flags=flags)


def _locate(request: Request) -> tuple[Path, Config | None]:
    """The run folder, and its config if there is training to resume."""
    flags, name = request.flags, None
    if "run" not in flags:
        parent = parent_settings(flags)
        name = choose_preset(flags, parent=parent).run.preset or data_options(flags, parent).dataset
    folder = request.folder(name)
    checkpoints = Checkpoints(folder)
    if (folder / "config.json").exists() or checkpoints.paths():
        stored = Config.read(folder)
        # The first best weights are written just before the first checkpoint.
        if not checkpoints.paths() and (best := checkpoints.best()) and best.step > stored.settings.run.save_every:
            raise UserError(f"{folder} has best.npz but no checkpoint to resume. Give a new --run, with --init_from.")
        # Until there is a checkpoint nothing can be lost, so other settings simply start afresh.
        if checkpoints.paths() or ("run" in flags and flags.keys() <= LaunchOptions.names() | MAY_CHANGE):
            return folder, stored
    else:
        outputs.check_new_run(folder, [flags[name] for name in flags.keys() & {"data", "conditioning"}])
    return folder, None


def _new_run(request: Request) -> tuple[Config, Source]:
    """Its config and its data."""
    flags, source = request.flags, open_new_source(request)
    source.watch()
    if source.division.refusal:
        raise UserError(source.division.refusal)
    layout = source.layout
    source.options = source.options.override({"rehearsal": fine_tuning.rehearsal_share(flags, source)})
    settings = resolve(flags, layout, source.options, parent_settings(flags))
    clips = settings.run.batch_size * settings.loss.batches
    if (size := clips * settings.data.length * layout.height * layout.width * layout.channels) > MAX_VALUES:
        raise UserError(f"A batch would hold {size:,} values; the limit is {MAX_VALUES:,}. Lower {_MEMORY_FLAGS}.")
    source.training_clips([0], seed=0)
    return Config.of_new_run(settings, source, flags=flags), source


def _resumed_run(request: Request, folder: Path, stored: Config) -> tuple[Config, Source]:
    """Its config under the request's flags, and its data under its stored splits."""
    settings = resumed_settings(request.flags, stored, folder)
    source = history.own_source(folder, stored, settings.data)
    source.watch()
    if source.layout != stored.layout:
        raise UserError(
            f"The clips of {source.options.data} no longer have the form that this run began with. "
            "It still predicts. To train, give a new --run with --init_from."
        )
    return dataclasses.replace(stored, settings=settings, fingerprint=source.fingerprint), source


def _describe(source: Source) -> str:
    layout, options = source.layout, source.options
    shape = layout.traits.frame_text.format_map(vars(layout))
    sequences = sum(len(part.lengths) for part in source.dataset.parts)
    count = f"{sequences:,} sequence{'' if sequences == 1 else 's'}, {len(source.training):,}"
    count = "endless" if source.dataset.parts[0].endless else count
    return f"Data: {options.dataset}, {count} training clips of {layout.context}+{layout.horizon} frames, {shape}"


def _train(
    folder: Path, config: Config, stored: Config | None, source: Source, team: Team, stopper: Stopper, on_log: OnLog
) -> Stop:
    """Trains under `config`, which may ask for more than the `stored` one did, and says why it stopped short."""
    # These import Keras, whose backend had to be chosen first.
    from foreframe.models.learner import Learner
    from foreframe.training.monitor import Monitor

    settings, options = config.settings, config.settings.run
    rows = team.rows(options.batch_size, batches=settings.loss.batches)
    resumed = Checkpoints(folder).newest()
    done = resumed.step if resumed else 0
    if len(set(team.poll(done))) > 1:
        raise RunError(f"The workers see different checkpoints in {folder}. It must be on a shared file system.")
    if stored and settings.optimizer.lr_decay_steps != stored.settings.optimizer.lr_decay_steps:
        period = settings.optimizer.lr_decay_steps
        replans = rescheduled(stored, done=done, steps=options.steps, period=period).replans
        config = dataclasses.replace(config, replans=replans)
        print(f"From step {done} on, the learning rate follows a schedule of {period} steps.")
    with team.together():
        learner = Learner(
            config.layout,
            settings.model,
            settings.loss,
            settings.optimizer,
            seed=options.seed,
            replicas=team.replicas,
            extra=settings.extra,
        )
    count = sum(math.prod(weight.shape) for weight in learner.weights.values() if weight.trainable)
    print(f"Model: {settings.model.model} under {settings.loss.objective}, {count:,} parameters")
    new_budget = bool(stored and options.minutes and options.minutes != stored.settings.run.minutes)
    if resumed:
        resumed.restore(learner.state)
        going_on = done < options.steps or new_budget
        print(f"Resuming {folder} from step {done}." if going_on else f"{folder} is already at step {done}.")
    else:
        count = max(1, min(_CALIBRATION_CLIPS, _CALIBRATION_VALUES // config.values_in_clip))
        with team.together():
            learner.generator.calibrate(config.scaling.normalise(source.training_clips(range(count), seed=0)))
            if options.init_from:  # What the other run lacks, such as the place of new actions, stays as measured.
                fine_tuning.initialise(learner, config)

    with team.chief_only():
        monitor = Monitor(folder, config, source, learner, resumed, on_log) if team.chief else None
    length = RunLength(config, learner, team, monitor, done=done, new_budget=new_budget)
    stopper.start()
    batches, recorder = placed_batches(source, config, team.replicas.place, start=done, rows=rows), monitor or Silent()
    with contextlib.closing(batches), contextlib.closing(monitor) if monitor else contextlib.nullcontext():
        outcome = run_steps(
            learner,
            batches,
            recorder,
            done=done,
            options=options,
            team=team,
            stopper=stopper,
            options_at=length.options_at,
        )
    stop = _announce(outcome, length)
    with team.chief_only():
        if monitor and stop in (Stop.NO, Stop.TIME_UP):
            monitor.conclude(outcome, minutes=stopper.minutes if stop else options.minutes)
    return stop


def _announce(outcome: Outcome, length: RunLength) -> Stop:
    """Says why the run ends short of its last step, if it does."""
    step, options = outcome.step, length.config.settings.run
    if length.stalled:
        print(f"Stopped early at step {step}: --patience={options.patience} validations brought no better score.")
    if length.stalled or step >= options.steps:
        return Stop.NO
    print(f"Stopped at step {step} of {options.steps} and saved. The same command resumes.")
    if outcome.stop == Stop.BAD_DATA:
        raise outcome.error or RunError("Another worker could not read its data; its log names the file.")
    return outcome.stop
