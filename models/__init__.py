"""Generators, critics and objectives. Each table maps a flag's value to its class, or to a function that
builds a plain Keras model.

The tables hold names, not classes, so that flags can be checked without importing Keras.
"""

BASELINES = {
    "convlstm": "foreframe.models.baselines.recurrent:convlstm",
    "predrnn": "foreframe.models.baselines.recurrent:predrnn",
    "gsta": "foreframe.models.baselines.gsta:gsta",
}

GENERATORS = {
    "latent_flow": "foreframe.models.generators.latent_flow:LatentFlow",
    "tracks": "foreframe.models.generators.tracks.generator:Tracks",
    "cascade": "foreframe.models.generators.cascade:Cascade",
    "autoregression": "foreframe.models.generators.autoregression:Autoregression",
    "warp": "foreframe.models.generators.retired.warp:Warp",
    "sprites": "foreframe.models.generators.retired.sprites:Sprites",
    "simvp": "foreframe.models.generators.retired.simvp:SimVP",
    "patch_lstm": "foreframe.models.generators.retired.patch_lstm:PatchLSTM",
    "convlstm_unet": "foreframe.models.generators.convlstm_unet:ConvLSTMUNet",
    "stable_lstm": "foreframe.models.generators.stable_lstm:StableLSTM",
    "series_lstm": "foreframe.models.generators.series_lstm:SeriesLSTM",
    "graph": "foreframe.models.generators.graph:Graph",
    **BASELINES,
}

CRITICS = {
    "small": "foreframe.models.objectives.critics:SmallCritic",
    "conv_lstm": "foreframe.models.objectives.critics:PublishedCritic",
    "series": "foreframe.models.objectives.critics:SeriesCritic",
}

OBJECTIVES = {
    "cot": "foreframe.models.objectives.cot:CausalTransport",
    "mse": "foreframe.models.objectives.pixel:SquaredError",
    "mae": "foreframe.models.objectives.pixel:AbsoluteError",
    "energy": "foreframe.models.objectives.pixel:EnergyScore",
    "patch_energy": "foreframe.models.objectives.patch_energy:PatchEnergy",
    "crps": "foreframe.models.objectives.crps:Crps",
    "acceleration": "foreframe.models.objectives.acceleration:Acceleration",
}
