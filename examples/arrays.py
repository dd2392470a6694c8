"""Trains on an array in memory, then loads the run, predicts, evaluates, and scores a forecast made by hand."""

import numpy as np

import foreframe

# 64 clips of 8 frames, in which a wave drifts to the right: [N,T,H,W,C], from 0 to 1.
phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (64, 1, 1, 1, 1))
time, _, column, _ = np.indices((8, 16, 16, 1))
clips = 0.5 + 0.5 * np.sin(0.4 * (column - time) + phases)

foreframe.train(clips, run="trained/waves", context=4, horizon=4, g_filter_size=2, steps=100)

run = foreframe.load("trained/waves")
context, truth = clips[:4, :4], clips[:4, 4:]
future = run.predict(context, horizon=30, samples=2, seed=1)
print("Forecast:", future.shape)

scores = run.evaluate(samples=2)
print("Test error of the model:", scores["model"]["sample_mean"]["mse"]["value"])
print("Test error of the last frame:", scores["baselines"]["last_frame"]["mse"]["value"])

grey = foreframe.score(truth, np.full_like(truth, 0.5), context=context)
print("Error of plain grey:", grey["model"]["sample_mean"]["mse"]["value"])
