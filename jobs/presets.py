"""Named sets of defaults. A run stores its resolved settings, so a change here leaves old runs alone."""

from typing import Any

_SMALL = {"lr": 3e-3, "warmup": 50, "lr_decay_rate": 0.3, "lr_decay_steps": 1000, "batch_size": 8}

# The network and settings of the KCCOT-GAN authors' code. --sigma_decay_rate=0.975 turns annealing on.
_PUBLISHED = {
    **{"context": 5, "horizon": 10, "height": 64, "width": 64, "channels": 3, "batch_size": 2},
    **{"model": "convlstm_unet", "critic": "conv_lstm", "z_channels": 128, "teacher_forcing": True},
    **{"objective": "cot", "kernel": "none", "init_sigma": 5.0},
    **{"lr": 5e-4, "warmup": 10_000, "lr_staircase": True, "beta_1": 0.5, "beta_2": 0.9},
    **{"steps": 100_000, "save_every": 1000},
}

PRESETS: dict[str, dict[str, Any]] = {
    "quickstart": {
        **_SMALL,
        **{"dataset": "digits", "height": 32, "width": 32, "steps": 1500},
        **{
            "objective": "cot",
            "kernel": "3d",
            "init_sigma": 1.5,
            "sigma_decay_rate": 0.5,
            "sigma_decay_steps": 200,
        },
    },
    "kccot": _PUBLISHED,
}

# Without a preset, by the kind of data.
_GENERAL = {**_SMALL, "objective": "mse"}
BY_KIND: dict[str, dict[str, Any]] = {
    "picture": _GENERAL,
    "field": _GENERAL,
    "flow": _GENERAL,
    "series": {
        **{"model": "series_lstm", "critic": "series", "z_channels": 32, "teacher_forcing": True},
        **{"objective": "energy", "batch_size": 32, "steps": 2000, "save_every": 500},
        **{"lr": 3e-3, "warmup": 50, "lr_decay_rate": 0.2, "lr_decay_steps": 1000},
    },
}
