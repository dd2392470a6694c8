"""The generator `tracks`, which moves the parts of the last context frame forward as rigid bodies.

`encoder` reads the context into a foreground mask and cells. `groups` says which cells move together, `dynamics`
advances them a frame at a time, and `renderer` draws the frame that their positions describe.
All that is under a fixed camera: `stabilising` takes the real one's motion out, and `camera` forecasts it. In training,
`supervision` scores that motion against what `tracking` finds in the true future.
"""

FINE, CELL = 4, 8  # The strides, in pixels, of the fine feature map and of the cells that move.
NOISE_STRIDE = 16  # Frames are padded to a multiple of it.
