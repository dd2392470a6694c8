"""Real processes on 127.0.0.1, and logical CPU devices."""

import json
import os
import signal
import socket
import time

import pytest

from foreframe.models.backends.tensorflow.replicas import connect
from foreframe.runs.folder import locked
from foreframe.training import workers
from foreframe.utils.errors import UserError
from tests.making import KCCOT, exhaustive_but, metrics, newest, start

RUN = [*KCCOT, "--log_every=1", "--mixed_sinkhorn", "--objective=cot+mse", "--clip_norm=1"]


@pytest.fixture
def launch():
    """Starts workers, and ends those that a failed test leaves behind."""
    started = []

    def run(*arguments, count=2, timeout=120):
        with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
            cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
        for index in range(count):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            started.append(
                start(*RUN, *arguments, f"--worker_timeout={timeout}", env=os.environ | {"TF_CONFIG": config})
            )
        return started[-count:]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def train_past(step, run, processes):
    log = run / "metrics.jsonl"
    while not log.exists() or log.read_text().count("\n") <= step:
        for process in processes:
            assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)


@pytest.mark.exhaustive
def test_a_run_moves_between_worker_counts_and_keeps_one_processs_losses(cli, launch, tmp_path):
    run = tmp_path / "run"
    chief, other = launch(f"--run={run}", "--steps=100000")
    train_past(2, run, [chief, other])
    other.send_signal(signal.SIGUSR1)
    said, unsaid = (process.communicate(timeout=120)[0] for process in (chief, other))
    assert (chief.returncode, other.returncode, unsaid) == (75, 75, ""), said
    stopped = metrics(run)[-1]["step"]
    assert f"Stopped at step {stopped} " in said
    assert newest(run).stem.endswith(f"0{stopped}")

    replicated = start(*RUN, f"--run={run}", f"--steps={stopped + 2}", "--cpu_devices=2")
    assert "2 replicas" in replicated.communicate(timeout=240)[0]
    assert replicated.returncode == 0
    cli(*RUN, "--run=alone", f"--steps={stopped + 2}")

    for shared, alone in zip(metrics(run), metrics(tmp_path / "alone"), strict=True):
        for name in ("step", "loss", "critic_loss", "penalty", "gradient_norm"):
            assert shared[name] == pytest.approx(alone[name], rel=1e-3, abs=1e-5), (shared, alone)


@pytest.mark.slow
@pytest.mark.parametrize("victim", exhaustive_but([0, 1], 0))
def test_when_one_worker_dies_the_other_exits_and_leaves_a_checkpoint(launch, tmp_path, victim):
    processes = launch(
        f"--run={tmp_path}", "--steps=100000", "--save_every=2", "--objective=mse", "--model=series_lstm", timeout=45
    )
    train_past(3, tmp_path, processes)

    processes.pop(victim).kill()

    assert "The same command resumes" in processes[0].communicate(timeout=90)[0]
    assert processes[0].returncode == workers.LOST_WORKER
    assert newest(tmp_path).stem >= "step-00000002"


@pytest.mark.slow
def test_an_error_of_the_chief_gives_every_worker_its_status(launch, tmp_path):
    with locked(tmp_path):
        processes = launch(f"--run={tmp_path}")
        said = [process.communicate(timeout=120)[0] for process in processes]

    assert "Another job" in said[0]
    assert [process.returncode for process in processes] == [2, 2]


@pytest.mark.parametrize(("gpus", "flag", "expected"), [(1, None, "NCCL"), (1, "ring", "RING"), (0, None, "RING")])
def test_gpus_on_several_nodes_use_nccl_unless_told_otherwise(monkeypatch, gpus, flag, expected):
    asked = []
    monkeypatch.setenv("TF_CONFIG", "")
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda kind: ["GPU"] * gpus)
    monkeypatch.setattr("tensorflow.distribute.MultiWorkerMirroredStrategy", lambda **options: asked.append(options))

    connect({}, collectives=flag)

    assert asked[0]["communication_options"].implementation.value == expected


def test_slurms_variables_describe_the_cluster(monkeypatch):
    step = {"NUM_TASKS": "3", "NODELIST": "node[9-10]", "TASKS_PER_NODE": "2,1"}
    for name, value in {
        **{f"STEP_{key}": value for key, value in step.items()},
        "PROCID": "2",
        "JOB_ID": "701",
    }.items():
        monkeypatch.setenv(f"SLURM_{name}", value)

    assert workers.cluster() == {
        "cluster": {"worker": ["node9:20016", "node9:20017", "node10:20016"]},
        "task": {"type": "worker", "index": 2},
    }


@pytest.mark.parametrize(
    "text", ["{", '{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 2}}']
)
def test_a_malformed_tf_config_is_refused(monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)

    with pytest.raises(UserError, match="TF_CONFIG"):
        workers.cluster()
