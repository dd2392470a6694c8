import ast
import subprocess
import sys
from pathlib import Path

import pytest

import main
from foreframe.data import FORMATS
from foreframe.runs import merge as resolve
from foreframe.runs.presets import BY_KIND, PRESETS
from foreframe.runs.settings import GROUPS, Settings

ROOT = Path(main.__file__).parent
MAY_IMPORT = {"utils": set(), "data": {"utils"}, "models": {"utils"}, "jobs": {"utils", "data", "models"}}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    imported = set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {(getattr(node, "module", None) or name.name).split(".")[0] for name in node.names}

    assert imported & {*MAY_IMPORT, "main", "absl", "benchmarks"} - {package} == MAY_IMPORT[package]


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
        ("--lr=nan", "finite"),
        ("--init_sigma=-1", "--init_sigma"),
        ("--g_filter_size=1", "--g_filter_size must be at least 2"),
        ("--objective=cot+cot", "--objective"),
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
        ("predict --input=x.npy", "not a run folder"),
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
    settings = Settings.pick(resolve.for_new_run(request.flags)).flat()

    expected = {"lr": 0.1, "seed": 8, "warmup": 10_000, "bi_causal": True, "mixed_sinkhorn": False}
    assert settings.items() >= (expected | {"teacher_forcing": False}).items()


def test_without_flags_the_run_is_cot_with_annealed_smoothing_on_digits():
    settings = Settings.pick(resolve.for_new_run({}))

    assert (settings.data.dataset, settings.loss.objective) == ("digits", "cot")
    assert settings.loss.kernel != "none"
    assert settings.loss.sigma_decay_rate < 1


def test_presets_and_formats_name_real_settings():
    names = {name for group in GROUPS for name in group.names()}

    for values in (*PRESETS.values(), *BY_KIND.values(), *(entry.defaults for entry in FORMATS.values())):
        assert Settings.pick(values).flat().items() >= values.items()
    assert {flag for entry in FORMATS.values() for flag in entry.flags.split()} <= names
