"""Input at another step, spacing or range than the run's is brought to it or refused."""

import dataclasses
import types

import av
import numpy as np
import pandas as pd
import pytest

from foreframe.config.request import Request
from foreframe.config.resolve import data_options
from foreframe.config.settings import Settings
from foreframe.data.clips.source import Source
from foreframe.inference import input_checks
from foreframe.inference.contexts import Contexts, _check_unbroken
from foreframe.runs.folder import Config
from foreframe.utils.errors import UserError
from tests.making import (
    dated_field,
    dated_table,
    encoded,
    numbered,
    video,
)

WAVE = 15 + 5 * np.sin(np.arange(300) / 12)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config_of(data, **flags):
    """What training would store, without the training."""
    options = data_options(Request(job="train", flags={"data": data, "context": 3, "horizon": 2} | flags).flags)
    return Config.of_new_run(Settings(data=options), Source(options), flags=[])


def context_of(config, data, **flags):
    request = Request(job="predict", flags={"input": data} | flags)
    return next(iter(Contexts(types.SimpleNamespace(config=config, shortest_context=None), request, horizon=2)))


def scored(config, data, **flags):
    return input_checks.read_for_scoring(config, Request(job="evaluate", flags={"data": data} | flags))


def test_a_finer_step_is_thinned_and_any_other_refused():
    config = config_of(dated_table("own.csv", WAVE))
    dated_table("fine.csv", WAVE, "5min"), dated_table("slow.csv", WAVE, "h"), dated_table("odd.csv", WAVE, "4min")

    context = context_of(config, "fine.csv")

    np.testing.assert_allclose(context.clip.frames.ravel(), WAVE[-5::2], rtol=1e-6)
    assert context.coordinates["time"].astype(str).tolist() == ["2024-01-02T01:05:00", "2024-01-02T01:15:00"]
    assert scored(config, "fine.csv")[0].stride == 2
    for read in (context_of, scored):
        with pytest.raises(UserError, match=r"1 hour, and the run .* 10 minutes.*--stride=1"):
            read(config, "slow.csv")
        with pytest.raises(UserError, match="4 minutes"):
            read(config, "odd.csv")
    assert context_of(config, "slow.csv", stride=1).origin.stride == 1


def test_the_stride_of_training_is_part_of_the_step():
    config = config_of(dated_table("own.csv", WAVE), stride=3)

    assert context_of(config, dated_table("same.csv", WAVE)).origin.stride == 3
    assert context_of(config, dated_table("slow.csv", WAVE, "30min")).origin.stride == 1
    with pytest.raises(UserError, match="too short"):
        context_of(config, dated_table("three.csv", WAVE[:3]))


def test_months_and_working_days_have_one_step_wherever_they_end():
    for step in ("MS", "B"):
        config = config_of(dated_table("own.csv", WAVE, step))
        assert {context_of(config, dated_table(f"{n}.csv", WAVE[:n], step)).origin.stride for n in range(3, 9)} == {1}


def test_a_run_that_stored_no_step_or_range_takes_any_input():
    config = dataclasses.replace(config_of(dated_table("own.csv", WAVE)), grid={"calendar": "standard"})

    frames = context_of(config, dated_table("other.csv", 100 * WAVE, "h")).clip.frames

    np.testing.assert_allclose(frames.ravel(), 100 * WAVE[-3:], rtol=1e-6)


def film(rate):
    with av.open(name := f"{rate}.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate, width=24, height=16, pix_fmt="bgr0")
        for frame in [*(av.VideoFrame.from_ndarray(one, "rgb24") for one in numbered(40)), None]:
            container.mux(stream.encode(frame))
    return name


def test_near_frame_rates_pass_and_multiples_are_thinned():
    config = config_of(film(30))

    assert [context_of(config, film(rate)).origin.stride for rate in (24, 25, 50, 60, 120)] == [1, 1, 2, 2, 4]
    with pytest.raises(UserError, match=r"10 frames a second, and the run was trained on 30 .*--stride=1"):
        context_of(config, film(10))


def test_frames_that_are_named_by_date_have_a_step(tmp_path):
    for step in ("10min", "5min", "15min"):
        (tmp_path / step).mkdir()
        for time, frame in zip(pd.date_range("2024", periods=30, freq=step), numbered(30), strict=True):
            (tmp_path / step / f"{time:%Y%m%d%H%M}.png").write_bytes(encoded(frame))
    config = config_of("10min")

    assert context_of(config, "5min").origin.stride == 2
    with pytest.raises(UserError, match="15 minutes"):
        context_of(config, "15min")


def test_a_finer_grid_is_thinned_and_any_other_refused():
    dated_field("own.nc", 2), dated_field("coarse.nc", 5), dated_field("metres.nc", 2000, 12, "m")
    fine, config = dated_field("fine.nc", 1, 32), config_of("own.nc")

    context = context_of(config, "fine.nc")

    np.testing.assert_array_equal(context.clip.frames[0, ..., 0], fine[-3:, ::2, ::2])
    assert context.coordinates["x"].tolist() == list(range(0, 32, 2))
    assert context_of(config, "metres.nc").clip.frames.shape[2:4] == (12, 12)
    for read in (context_of, scored):
        with pytest.raises(UserError, match=r"5000 by 5000 m, and .* 2000 by 2000 m.*--any_spacing"):
            read(config, "coarse.nc")
        read(config, "coarse.nc", any_spacing=True)


@pytest.mark.parametrize("other", [1.8 * WAVE + 32, WAVE + 273.15, np.r_[WAVE[:-1], -9999]], ids=["F", "K", "a code"])
def test_other_units_are_refused(other):
    config = config_of(dated_table("own.csv", WAVE))

    for read in (context_of, scored):
        with pytest.raises(UserError, match=r"v of .* in the run's data from 10 to 20.*--any_range"):
            read(config, dated_table("other.csv", other))
        read(config, "other.csv", any_range=True)


@pytest.mark.parametrize("seed", range(3))
def test_unusual_but_real_values_pass(seed):
    random = np.random.default_rng(seed)
    rain = np.maximum(random.gamma(0.3, 4, 300) - 1, 0)
    for name, values in {
        "walk": random.normal(size=600).cumsum(),
        "growth": np.exp(np.arange(360) / 80),
        "storm": np.r_[rain, [5 * rain.max()] * 3],
        "heat": np.r_[WAVE, 26, 27, 28],
    }.items():
        config = config_of(dated_table(f"{name}.csv", values[:300]))
        frames = context_of(config, dated_table(f"{name}_later.csv", values)).clip.frames
        np.testing.assert_allclose(frames.ravel(), values[-3:], rtol=1e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_actions_must_be_finite_unless_training_had_gaps(bad):
    states, actions = np.random.default_rng(0).normal(size=(2, 6, 20, 2))
    np.savez("own.npz", frames=states, actions=actions)
    actions[:, 2] = np.nan
    np.savez("gaps.npz", frames=states, actions=actions)
    np.save("seen.npy", states[0]), np.save("plan.npy", np.where(np.isnan(actions[0, :4]), bad, 0))
    whole, with_gaps = (config_of(name, axes="NTD", conditioned=True) for name in ("own.npz", "gaps.npz"))

    for config in [whole, with_gaps][: 2 if np.isinf(bad) else 1]:
        with pytest.raises(UserError, match="NaN or infinite"):
            context_of(config, "seen.npy", conditioning="plan.npy")
    if np.isnan(bad):
        assert np.isnan(context_of(with_gaps, "seen.npy", conditioning="plan.npy").clip.vectors).sum() == 2


def test_a_context_crosses_no_cut_and_no_hole(tmp_path):
    config = config_of(str(video(tmp_path / "own.avi", numbered(40))))
    video(tmp_path / "cut.avi", np.concatenate([numbered(20), 255 - numbered(12)]))

    with pytest.raises(UserError, match=r"scene cut before frame 20.*--start=20 or --nosplit_cuts"):
        context_of(config, "cut.avi", start="21")
    part = context_of(config, "cut.avi", start="21", split_cuts=False).origin.part
    assert [context_of(config, "cut.avi", start=start).origin.last for start in ("20", "23")] == [19, 22]
    with pytest.raises(UserError, match=r"hole in time before frame 30.*--start=30\.$"):
        _check_unbroken(dataclasses.replace(part, holes=[30]), np.arange(29, 32), 3, "a")
