import gc
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import hypothesis
import pytest

import main
from foreframe.models import backends

hypothesis.settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("quick")
_cache = tempfile.TemporaryDirectory()
os.environ["FOREFRAME_CACHE"] = _cache.name
# Most of the tests' time goes into building programs that run a few times. Optimising them costs more than it saves,
# and so does searching TensorFlow's own objects for garbage.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
backends.start("tensorflow")
gc.freeze()
gc.set_threshold(50_000)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def samples():
    if not os.environ.get("FOREFRAME_SAMPLES"):
        pytest.skip("FOREFRAME_SAMPLES does not name the folder of real sample files")
    return Path(os.environ["FOREFRAME_SAMPLES"]).resolve()


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder. It must succeed, or else fail with `error`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, error=None):
        capsys.readouterr()
        outcome = Outcome(main.main([str(argument) for argument in arguments]), *capsys.readouterr())
        if error is None:
            assert outcome.status == 0, outcome.err
        else:
            assert outcome.status != 0
            assert error in outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished run on digits, which tests must copy before they change it."""
    from tests.making import TINY  # It imports TensorFlow, which had to be set up first.

    folder = tmp_path_factory.mktemp("runs") / "digits"
    assert main.main([*TINY, f"--run={folder}", "--steps=6", "--save_every=2", "--log_every=1"]) == 0
    return folder
