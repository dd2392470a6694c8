import importlib.metadata
from types import SimpleNamespace

import pytest

from foreframe.models.backends import cards


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def with_driver(answer, status=0, packages=()):
        program = tmp_path / "nvidia-smi"
        program.write_text(f"#!/bin/sh\necho '{answer}'\nexit {status}\n")
        program.chmod(0o755)
        monkeypatch.setattr(importlib.metadata, "distributions", lambda: [SimpleNamespace(name=n) for n in packages])

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return with_driver


@pytest.mark.parametrize(
    ("driver", "backend", "reason"),
    [
        (("Failed to initialize NVML: version mismatch", 18), "tensorflow", "says: Failed to initialize NVML"),
        (("Tesla T4, 470.82.01",), "tensorflow", "Tesla T4 needs a driver of version 525 or later, and has 470.82.01"),
        (("NVIDIA A100, 580.1",), "tensorflow", 'pip install ".[gpu]"'),
        (("NVIDIA A100, 580.1", 0, ["nvidia_cudnn_cu12"]), "jax", 'pip install ".[jax-gpu]"'),
        (("NVIDIA A100, 580.1", 0, ["nvidia_cudnn_cu12"]), "tensorflow", "TF_CPP_MIN_LOG_LEVEL=0"),
    ],
)
def test_a_card_that_is_not_used_gets_a_reason(machine, driver, backend, reason):
    machine(*driver)

    assert reason in cards.why_unused(backend)


def test_no_reason_is_given_without_a_card_or_for_a_hidden_one(machine, monkeypatch):
    assert cards.why_unused("tensorflow") is None

    machine("NVIDIA A100, 580.1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    assert cards.why_unused("tensorflow") is None


def test_require_gpu_gives_the_reason(machine, cli):
    machine("NVIDIA A100, 580.1")

    cli("--require_gpu", error="The NVIDIA A100 needs CUDA's libraries")
