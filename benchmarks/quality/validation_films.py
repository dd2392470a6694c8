"""Scores pretrained weights on ten real films, by which to choose among them without touching the test sets.

    apt-get download forensics-samples-files opencv-doc python3-imageio visp-images-data    # Debian 12
    for package in *.deb; do dpkg -x "$package" FOLDER; done
    gunzip FOLDER/usr/share/doc/opencv-doc/opencv4/html/*.mp4.gz
    python -m benchmarks.quality.validation_films FOLDER

None of them may be pre-trained on. To score other weights, put them in place with `foreframe.runs.shipping`.
"""

import statistics
import sys
from pathlib import Path

import foreframe
from benchmarks.quality.runs import figures, mean_figures

_OPENCV, _VISP = "usr/share/doc/opencv-doc", "usr/share/visp-images-data/ViSP-images"
_FILMS = {
    "A cockatoo, hand-held": "usr/lib/python3/dist-packages/imageio/resources/images/cockatoo.mp4",
    "A dog, hand-held": "usr/share/forensics-samples/original-files/movie1/VID_20191220_170832.mp4",
    "A poster, under a gliding camera": f"{_VISP}/cube",
    "A cube on a desk": f"{_VISP}/mbt/cube",
    "A board that is waved": f"{_VISP}/mire-2",
    "A box in a hand": f"{_OPENCV}/opencv4/html/box.mp4",
    "A cup in a hand": f"{_OPENCV}/opencv4/html/cup.mp4",
    "A tree in the wind": f"{_OPENCV}/examples/data/tree.avi",
    "People in a square": f"{_OPENCV}/examples/data/vtest.avi",
    "Animated faces": f"{_OPENCV}/examples/data/Megamind.avi",
}
_CLIPS = {"context": 4, "horizon": 10, "height": 64, "width": 64, "max_clips": 24}
_CRPS = "CRPS over that baseline's"
_SHOWN = ("Clips", _CRPS, "Spread/skill", "Sharpness")
_SEEDS = (0, 1)


def main(folder: Path) -> None:
    """Each film by itself, averaged over seeds, and their mean."""
    run, crps = foreframe.load("pretrained"), []
    for name, path in _FILMS.items():
        found = mean_figures([figures(run, "test", data=folder / path, seed=seed, **_CLIPS) for seed in _SEEDS])
        print(f"{name}: {', '.join(f'{key} {found[key]:.3g}' for key in _SHOWN)}", flush=True)
        crps.append(found[_CRPS])
    print(f"Mean CRPS {statistics.mean(crps):.3f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
