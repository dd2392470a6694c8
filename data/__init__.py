"""Every format, read as it lies on disk, and cut into the same clips. Readers load on first use."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Format(NamedTuple):
    """One line of `FORMATS`."""

    module: str  # Under `package`. It offers `read(options)` and, for files, `recognises(survey)`.
    flags: str = ""  # Those of its flags that other formats do not have.
    defaults: Mapping[str, Any] = {}
    source: str = ""  # Where to get a standard set; also marks it as more specific than the general formats.
    generated: bool = False
    # A higher layer may add a format of its own. It is tried first, and also offers `defaults(options)`.
    package: str | None = None  # Unset, `data`.


_DIGITS = "digits digit_size turn"
_ARRAYS = "include key axes value_range missing raw_values conditioning conditioned action_clip"
_ROBOTS = "camera conditioned action_clip"

FORMATS = {
    "digits": Format("synthetic.digits", _DIGITS, generated=True),
    "ar1": Format("synthetic.ar1", defaults={"context": 10, "horizon": 20}, generated=True),
    "oscillation": Format("synthetic.oscillation", defaults={"context": 10, "horizon": 20}, generated=True),
    "moving_mnist": Format(
        "synthetic.moving_mnist", _DIGITS, source="MNIST's idx files or Keras's mnist.npz; see docs/data.md"
    ),
    "kth": Format("video.kth", source="the KTH action database, www.csc.kth.se/cvap/actions"),
    "ucf101": Format("video.ucf101", "ucf_split", source="www.crcv.ucf.edu/data/UCF101.php"),
    "penn_action": Format("video.penn_action", source="the repository dreamdragon/PennAction on GitHub"),
    "bair": Format("robots.bair", _ROBOTS, source="TensorFlow Datasets (bair_robot_pushing_small), or its raw archive"),
    "gqn": Format("records.gqn", "conditioned", source="the repository google-deepmind/gqn-datasets on GitHub"),
    "flat_records": Format(
        "records.flat_records", "record_shape", source="the repository tianlinxu312/cot-gan on GitHub"
    ),
    "climate": Format(
        "fields.deepsd",
        "conditioned",
        {"context": 3, "horizon": 2, "fit": "patch"},
        "the scripts of tjvandal/deepsd on GitHub",
    ),
    "radar": Format(
        "fields.knmi", "", {"context": 3, "horizon": 3, "fit": "patch"}, "KNMI, or pySTEPS/pysteps-data on GitHub"
    ),
    "odim": Format(
        "fields.odim",
        "include key inputs missing",
        {"context": 3, "horizon": 3, "fit": "patch"},
        "a weather service, or OPERA",
    ),
    "lerobot": Format(
        "robots.lerobot", f"{_ROBOTS} key raw_values", source="a LeRobot recording, or the Hugging Face Hub"
    ),
    "tf_agents": Format(
        "robots.tf_agents", f"{_ROBOTS} key", source="TF-Agents' TFRecordObserver, which also writes the .spec"
    ),
    "rlds": Format(
        "robots.rlds",
        f"{_ROBOTS} key episode_values raw_values",
        source="Open X-Embodiment, through TensorFlow Datasets",
    ),
    "particles": Format(
        "records.particles",
        "conditioned axes bounds",
        source="learning_to_simulate in google-deepmind/deepmind-research",
    ),
    "flow": Format(
        "fields.flow",
    ),
    "netcdf": Format("fields.netcdf", "include key inputs level axes missing", {"fit": "patch"}),
    "grib": Format("fields.grib", "include key inputs level missing", {"fit": "patch"}),
    "geotiff": Format("fields.geotiff", "include key inputs axes missing", {"fit": "patch"}),
    "videos": Format("video.videos", "include strip_width split_cuts axes level missing"),
    "mixture": Format("mixture.reader", "include strip_width split_cuts"),
    "arrays": Format("arrays.arrays", f"{_ARRAYS} bounds level"),
    "series": Format("tables.series", f"{_ARRAYS} columns time_column group_columns"),
}
