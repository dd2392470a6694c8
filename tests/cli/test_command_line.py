import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import main
from foreframe.cli import reference
from foreframe.cli.usage import MAIN_FLAGS
from foreframe.config.presets import PRESETS
from foreframe.config.request import JOB_DEFAULTS
from foreframe.config.resolve import data_options, resolve, unused_flag_warnings
from foreframe.config.settings import GROUPS, Settings, flags_of
from foreframe.data import FORMATS
from foreframe.data.clips.source import Source
from foreframe.models import GENERATORS, OBJECTIVES
from foreframe.runs.stored_settings import resumed_settings
from foreframe.utils.clip import Layout

ROOT = Path(main.__file__).parent
LAYOUT = Layout(context=5, horizon=5, height=64, width=64, channels=1)


def shown_defaults(cli, *arguments):
    return dict(re.findall(r"^  --(\w+)=?(\S*)", cli(*arguments, "--helpfull").out, re.MULTILINE))


def test_a_jobs_help_lists_its_own_flags_alone(cli):
    predict, export = shown_defaults(cli, "predict"), shown_defaults(cli, "export")

    assert export.keys() == {
        "run",
        "preset",
        "output",
        "checkpoint",
        "height",
        "width",
        "horizon",
        "backend",
        "require_gpu",
    }
    assert (predict["samples"], predict["horizon"], shown_defaults(cli, "evaluate")["samples"]) == ("1", "", "8")
    assert not predict.keys() & {"lr", "split", "steps"}


@pytest.mark.parametrize("flags", [[], ["--preset=kccot"], ["--objective=energy", "--model=warp"]])
def test_help_shows_the_values_that_a_run_gets(cli, flags):
    np.save("a.npy", np.zeros((4, 20, 8, 8, 3), "uint8"))
    given = main.parse(["--data=a.npy", *flags]).flags
    used = resolve(given, Source(data_options(given)).layout).flat()

    shown = {name: value for name, value in shown_defaults(cli, *flags).items() if value and name in used}

    assert shown == {name: str(used[name]) for name in shown}
    assert shown.keys() >= {"objective", "steps", "lr", "model"}


def test_windows_gets_one_line_that_points_to_wsl2():
    script = "import sys, platform; sys.modules['fcntl'] = None; platform.system = lambda: 'Windows'\n"
    script += "import main; main.run()"

    # filelock warns that it finds neither system's locks, as it would not on a real Windows.
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", script], cwd=ROOT, capture_output=True, text=True)

    assert (done.returncode, done.stderr.count("\n"), "WSL2" in done.stderr) == (2, 1, True)


def test_a_flag_of_a_component_that_is_not_in_use_gets_a_warning():
    flags = {"objective": "mse+0.5*energy", "kernel": "2d", "energy_samples": 3, "sinkhorn_l": 5, "past_only": True}

    assert unused_flag_warnings(flags, Settings.pick(flags)) == [
        "Warning: --sinkhorn_l has no effect with --objective=mse+0.5*energy.",
        "Warning: --past_only has no effect with --kernel=2d.",
    ]


@pytest.mark.parametrize("flag", ["--help", "--no_such_flag", "--model=none", "--lr=-1"])
def test_help_and_bad_flags_need_no_tensorflow(flag):
    script = f"import main, sys; main.main([{flag!r}]); sys.exit('tensorflow' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--stepz=3", "stepz"),
        ("--steps=many", "many"),
        ("--steps=0", "--steps must be at least 1"),
        ("--preset=vidoe", "--preset must be one of video,"),
        ("--lr=nan", "finite"),
        ("--init_sigma=-1", "--init_sigma"),
        ("--g_filter_size=1", "--g_filter_size must be at least 2"),
        ("--objective=cot+cot", "--objective"),
        ("--objective=mse+", "--objective"),
        ("--objective=0*mse", "positive weight"),
        ("--objective=mse*2", "--objective"),
        ("--model=absent.module:Net", "cannot be imported"),
        ("--model=pathlib:Path", "not a subclass"),
        ("--backend=jax", "already runs on tensorflow"),
        ("--height=100000", "at most 2048"),
        ("--horizon=5000", "at most 1000"),
        ("--height=2048 --width=2048 --batch_size=64", "the limit is"),
        ("--flagfile=absent.txt", "absent.txt"),
        ("dance", "job must be"),
        ("train --bi_causal false", "--flag=value"),
        ("--output=x.npy", "no effect on train"),
        ("--camera=main", "no effect on digits"),
        ("--dataset=digits --data=.", "generated"),
        ("--dataset=kth", "comes from"),
        ("--dataset=gqn --data=absent", "comes from"),
        ("--data=.", "is empty"),
        ("--require_gpu", "no GPU"),
        ("predict --run=x --input=x.npy", "not a run folder"),
        ("compare one", "two or more"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(cli, monkeypatch, arguments, cause):
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda kind: [])

    outcome = cli(*arguments.split(), error=cause)

    assert outcome.err.count("\n") == 1
    assert not list(Path().iterdir())


def test_flags_override_the_flagfile_which_overrides_the_preset(tmp_path):
    (tmp_path / "flags").write_text("--preset=kccot\n--lr=0.1\n--bi_causal\n--mixed_sinkhorn=False\n--seed=7\n")

    request = main.parse([f"--flagfile={tmp_path / 'flags'}", "--seed=8", "--noteacher_forcing"])
    settings = resolve(request.flags, LAYOUT).flat()

    expected = {"lr": 0.1, "seed": 8, "warmup": 10_000, "bi_causal": True, "mixed_sinkhorn": False}
    assert settings.items() >= (expected | {"teacher_forcing": False}).items()


def test_without_flags_the_run_is_the_general_model_with_annealed_smoothing_on_digits():
    settings = resolve({}, LAYOUT)

    assert (settings.data.dataset, settings.loss.objective) == ("digits", "patch_energy")
    assert settings.loss.kernel != "none"
    assert settings.loss.sigma_decay_rate < 1


@pytest.mark.parametrize("kind", ["picture", "field", "series"])
@pytest.mark.parametrize("base", [{}, {"dataset": "ar1"}, {"preset": "quickstart"}, {"preset": "moving_mnist_cpu"}])
def test_a_flag_changes_what_it_names_and_nothing_else(kind, base):
    layout = Layout(context=5, horizon=5, height=32, width=32, channels=1, kind=kind)
    flags = [("model", name) for name in GENERATORS if name != "graph"]
    flags += [("objective", name) for name in OBJECTIVES if name != "acceleration"]
    flags += [("sinkhorn_eps", 2.0), ("mixed_sinkhorn", True), ("objects", 3), ("energy_samples", 4), ("digits", 3)]

    def settings(flags):
        return resolve(flags, layout).flat()

    for name, value in flags:
        assert settings(base | {name: value}) == settings(base) | {name: value}


def test_the_same_command_leaves_a_finished_run_of_a_shorter_recipe_alone():
    flags, layout = {"dataset": "digits", "model": "warp"}, Layout(context=5, horizon=5, height=8, width=8, channels=1)

    def resumed_to(**stored):
        config = SimpleNamespace(settings=Settings.pick(flags | stored), layout=layout, flags=list(flags))
        return resumed_settings(flags, config, Path("run")).run.steps

    assert resumed_to(steps=1500, lr_decay_steps=1500) == 1500
    assert resumed_to(steps=10, lr_decay_steps=3000) == 3000


def test_formats_name_real_settings():
    names = {name for group in GROUPS for name in group.names()}

    for entry in FORMATS.values():
        assert {*entry.flags.split(), *entry.defaults} <= names


def test_presets_hold_declared_settings_alone():
    assert [name for name, preset in PRESETS.items() if preset.extra] == []


def test_a_run_on_video_has_the_declared_defaults():
    changes = resolve({"dataset": "videos"}, LAYOUT).changes()

    assert changes == {"dataset": "videos", "height": 64, "width": 64, "channels": 1}


def test_a_formats_defaults_give_way_to_a_preset_and_to_flags():
    def clips(**flags):
        options = data_options({"dataset": "ar1"} | flags)
        return options.context, options.horizon

    assert clips() == clips(preset="video") == (10, 20)
    assert (clips(preset="quickstart"), clips(context=5)) == ((5, 5), (5, 20))


@pytest.mark.parametrize("job", [None, *JOB_DEFAULTS])
def test_help_fits_two_screens_and_helpfull_has_every_flag(cli, job):
    arguments, job = [job] if job else [], job or "train"

    short = cli(*arguments, "--help").out

    assert short.count("\n") <= 80
    assert "--ucf_split" not in short
    assert set(MAIN_FLAGS.get(job, "").split()) <= shown_defaults(cli, *arguments).keys() == flags_of(job)


def test_the_reference_page_is_current():
    assert (ROOT / "docs" / "flags.md").read_text() == reference.page(), f"Run: {reference.RENEW}"
