"""Generators, critics and objectives. Each table maps a flag's value to where its class lives.

The tables hold names, not classes, so that flags can be checked without importing TensorFlow.
"""

GENERATORS = {
    "warp": "models.generators.warp:Warp",
    "sprites": "models.generators.sprites:Sprites",
    "simvp": "models.generators.simvp:SimVP",
    "patch_lstm": "models.generators.patch_lstm:PatchLSTM",
    "convlstm_unet": "models.generators.convlstm_unet:ConvLSTMUNet",
    "series_lstm": "models.generators.series_lstm:SeriesLSTM",
}

CRITICS = {
    "small": "models.critics:SmallCritic",
    "conv_lstm": "models.critics:PublishedCritic",
    "series": "models.critics:SeriesCritic",
}

OBJECTIVES = {
    "cot": "models.cot:CausalTransport",
    "mse": "models.objectives:SquaredError",
    "mae": "models.objectives:AbsoluteError",
    "energy": "models.objectives:EnergyScore",
}
