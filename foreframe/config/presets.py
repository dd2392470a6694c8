"""Named starting points for a new run. Each states only how it differs from the declared defaults.

A run stores its resolved settings, so a change here leaves stored runs alone.
"""

import dataclasses
from dataclasses import replace

from foreframe.config import pretrained
from foreframe.config.settings import RunOptions, Settings
from foreframe.data.options import DataOptions
from foreframe.models.options import LossOptions, ModelOptions, OptimizerOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preset(Settings):
    """Settings, some of which may be left for the data to decide."""

    clips_follow_format: bool = False  # The format's own context and horizon apply, if it has any.
    batch_follows_size: bool = False  # Small frames get a larger batch.


def _adam(steps: int, *, lr_cosine: bool = False, clip_norm: float = 0.0) -> OptimizerOptions:
    """Adam alone, with a learning rate that ends at a twentieth of its peak."""
    return OptimizerOptions(
        muon=False, lr=3e-3, lr_decay_rate=0.05, lr_decay_steps=steps, lr_cosine=lr_cosine, clip_norm=clip_norm
    )


# The declared defaults: the general model, for pictures, fields and optical flow.
GENERAL = Preset(clips_follow_format=True, batch_follows_size=True)

# In its place for a run that starts from the pretrained weights. It validates often, to catch the best step.
FINE_TUNING = replace(
    GENERAL,
    run=RunOptions(steps=1200, save_every=300),
    loss=LossOptions(curriculum_steps=1, calm_weight=0.7, track_weight=1.0),
    optimizer=OptimizerOptions(warmup=20, lr_decay_steps=1200),
)

# For the other kinds of data, when no preset is named.
BY_KIND = {
    "series": Preset(
        run=RunOptions(steps=2000, batch_size=32, save_every=500),
        model=ModelOptions(model="stable_lstm", critic="series", z_channels=32, teacher_forcing=True),
        loss=LossOptions(objective="energy"),
        optimizer=_adam(2000),
        clips_follow_format=True,
    ),
    "particles": Preset(
        run=RunOptions(steps=4000, save_every=1000),
        model=ModelOptions(model="graph"),
        loss=LossOptions(objective="acceleration"),
        optimizer=OptimizerOptions(lr=3e-3, lr_decay_steps=4000),
        clips_follow_format=True,
    ),
}

# The network and settings of the KCCOT-GAN authors' code.
_KCCOT = Preset(
    run=RunOptions(steps=100_000, batch_size=2, save_every=1000),
    data=DataOptions(context=5, horizon=10, height=64, width=64, channels=3),
    model=ModelOptions(model="convlstm_unet", critic="conv_lstm", z_channels=128, teacher_forcing=True),
    loss=LossOptions(objective="cot"),
    optimizer=OptimizerOptions(
        muon=False,
        lr=5e-4,
        warmup=10_000,
        lr_decay_rate=0.975,
        lr_decay_steps=5000,
        lr_staircase=True,
        lr_cosine=False,
        beta_1=0.5,
        beta_2=0.9,
        clip_norm=0.0,
    ),
)
# The same with annealed 3D smoothing, at a size for a GPU. None of these has been trained to the end.
_KCCOT_3D = replace(_KCCOT, run=replace(_KCCOT.run, batch_size=8), loss=replace(_KCCOT.loss, kernel="3d"))
_MOVING_MNIST = DataOptions(dataset="moving_mnist", context=10, horizon=10, height=64, width=64, channels=1)
_KTH = replace(_MOVING_MNIST, dataset="kth")


def _openstl(data: DataOptions, *, steps: int) -> Preset:
    """OpenSTL's protocol: batches of 16, squared error, and one cycle of Adam's rate that peaks after 30%."""
    rise = 3 * steps // 10
    return Preset(
        run=RunOptions(steps=steps, batch_size=16, save_every=2500),
        data=data,
        model=ModelOptions(model="gsta"),
        loss=LossOptions(objective="mse"),
        optimizer=OptimizerOptions(
            muon=False,
            lr=1e-3,
            warmup=rise,
            lr_decay_steps=steps - rise,
            lr_decay_rate=1e-5,
            beta_2=0.999,
            clip_norm=0.0,
        ),
    )


PRESETS = {
    "video": replace(
        GENERAL, run=RunOptions(steps=12_000, save_every=2000), optimizer=OptimizerOptions(lr_decay_steps=12_000)
    ),
    "video_gpu": Preset(
        run=RunOptions(steps=100_000, batch_size=32, save_every=2000),
        model=ModelOptions(g_filter_size=48),
        optimizer=OptimizerOptions(lr=1e-3, warmup=500, lr_decay_steps=100_000),
        clips_follow_format=True,
    ),
    "pretrain": Preset(
        run=RunOptions(steps=100_000, batch_size=8, save_every=1000),
        data=DataOptions(dataset="mixture", context=8, horizon=16),
        model=ModelOptions.pick(pretrained.NETWORK),
        loss=LossOptions(curriculum_steps=600, lead_bias=1.6, calm_weight=0.7, track_weight=1.0),
        optimizer=OptimizerOptions(lr=2e-3, warmup=200, lr_decay_steps=100_000, weight_decay=0.05),
    ),
    "nowcast": Preset(
        run=RunOptions(steps=1000, save_every=500),
        data=DataOptions(context=4, horizon=12, height=96, width=96, fit="patch"),
        model=ModelOptions(model="cascade"),
        loss=LossOptions(objective="crps"),
        optimizer=OptimizerOptions(muon=False, lr=1e-2, lr_decay_steps=1000),
    ),
    "hourly": Preset(
        run=RunOptions(steps=1000, save_every=500),
        data=DataOptions(context=25, horizon=24),
        model=ModelOptions(model="autoregression"),
        loss=LossOptions(objective="crps"),
        optimizer=OptimizerOptions(muon=False, lr=2e-2, lr_decay_steps=1000),
    ),
    "quickstart": Preset(
        run=RunOptions(steps=2000, save_every=500),
        data=DataOptions(dataset="digits", height=32, width=32),
        loss=LossOptions(kernel="2d", init_sigma=1.5, sigma_decay_rate=0.5, sigma_decay_steps=300),
        optimizer=OptimizerOptions(lr_decay_steps=2000),
        batch_follows_size=True,
    ),
    "kccot": _KCCOT,
    "moving_mnist": replace(_KCCOT_3D, data=_MOVING_MNIST),
    "kth": replace(_KCCOT_3D, data=_KTH),
    "bair": replace(_KCCOT_3D, data=replace(_KCCOT.data, dataset="bair", context=2)),
    "mazes": replace(_KCCOT_3D, data=replace(_KCCOT.data, dataset="gqn")),
    "openstl_mnist": _openstl(_MOVING_MNIST, steps=125_000),
    "openstl_kth": _openstl(replace(_KTH, horizon=20, height=128, width=128), steps=32_500),
    "moving_mnist_cpu": Preset(
        run=RunOptions(steps=4000, batch_size=8, save_every=1000),
        data=_MOVING_MNIST,
        model=ModelOptions(model="sprites", z_channels=4),
        loss=LossOptions(objective="mse"),
        optimizer=_adam(4000, lr_cosine=True),
    ),
    "ensemble": Preset(
        run=RunOptions(steps=2000, batch_size=16, save_every=500),
        data=DataOptions(height=32, width=32, channels=1),
        model=ModelOptions(model="sprites", z_channels=4, objects=1),
        loss=LossOptions(
            objective="energy",
            kernel="2d",
            init_sigma=2.0,
            sigma_decay_rate=0.5,
            sigma_decay_steps=700,
            spatial_radius=4,
        ),
        optimizer=_adam(2000, clip_norm=5.0),
    ),
    "kth_cpu": Preset(
        run=RunOptions(batch_size=8, save_every=500),
        data=replace(_KTH, flip=True, random_crop=0.7),
        model=ModelOptions(model="warp", z_channels=4),
        loss=LossOptions(objective="mse"),
        optimizer=_adam(3000),
    ),
}
