"""Forecasts from a camera, or from a video as if it were live.

python examples/live.py [VIDEO]
"""

import statistics
import sys
import time

import cv2

import foreframe

stream = foreframe.load("pretrained").stream(horizon=6)
camera, seconds = cv2.VideoCapture(sys.argv[1] if sys.argv[1:] else 0), list[float]()
while len(seconds) < 100 and (grabbed := camera.read())[0]:
    stream.push(cv2.cvtColor(grabbed[1], cv2.COLOR_BGR2RGB))
    if stream.ready:
        began = time.perf_counter()
        futures = stream.predict()
        seconds.append(time.perf_counter() - began)
camera.release()
if not seconds:
    sys.exit("The camera or video gave too few frames.")
print("Forecast:", futures.shape)
print("Milliseconds:", round(1000 * statistics.median(seconds)))
