"""Uses the readers and the smoothing without training. Its argument is any data that `--data` takes."""

import sys

import numpy as np

import foreframe

source = foreframe.read(sys.argv[1], context=2, horizon=3)
clip = source.clips(source.windows("all"), [0])
print("Frames:", clip.frames.shape)

blurred = np.asarray(foreframe.KernelSmoothing("3d")(clip.frames, sigma=2.0, mask=clip.mask))
print("Deviation before:", clip.frames.std())
print("Deviation after:", blurred.std())
