"""The settings that say where data lies and how it is cut into clips, and the limits on both."""

import dataclasses

from foreframe.data import FORMATS
from foreframe.utils.errors import UserError
from foreframe.utils.options import Options, option

MAX_SOURCE_SIDE = 8192  # pixels of a frame on disk
MAX_SIDE = 2048  # pixels of a frame in a clip
MAX_CHANNELS = 1024
MAX_CLIP_FRAMES = 1000
MAX_VALUES = 2**29  # in one batch or one forecast: 2 GiB of float32

_SCORING = ("evaluate", "compare")
_USING = (*_SCORING, "predict", "plan")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataOptions(Options):
    """Data"""

    JOBS = ("train", "inspect")

    data: str | None = option(None, "A file or folder. Its format is recognised.", jobs=_SCORING, path=True)
    dataset: str | None = option(None, "The format, or a generated data set.", choices=FORMATS, jobs=_USING)
    context: int = option(5, "Frames that the model sees.", low=1)
    horizon: int = option(5, "Frames that the model predicts.", low=1, jobs=[*_USING, "export"])
    stride: int = option(1, "Take every n-th frame.", low=1, high=10_000, jobs=_USING)
    height: int | None = option(
        None, "Frame height; a new run follows the data, up to 64.", low=1, high=MAX_SIDE, jobs=["export"]
    )
    width: int | None = option(
        None, "Frame width; a new run follows the data, up to 64.", low=1, high=MAX_SIDE, jobs=["export"]
    )
    channels: int | None = option(None, "1 for grey, 3 for colour; unset, the data's.", low=1, high=MAX_CHANNELS)
    fit: str = option(
        "auto",
        "Squash frames to size, crop their middle, or train on patches; auto crops if the data's shapes differ.",
        choices=("auto", "resize", "crop", "patch"),
    )
    flip: bool = option(False, "Mirror half of the training clips, left to right.")
    random_crop: float = option(1.0, "Zoom training clips, keeping at least this part of a side.", above=0, high=1)
    rehearsal: float = option(
        0.0,
        "The share of training clips that are recoloured or generated anew. Fine-tuning sets it by the data's size.",
        low=0,
        high=1,
    )
    pad_short: bool = option(False, "Pad and mask short sequences at the start instead of skipping them.")
    resplit: bool = option(False, "Ignore the data's own splits and divide it anew.", jobs=_SCORING)
    held_out: float = option(
        0.1, "The share for validation, and again for testing, where the data names none.", low=0, high=0.3
    )
    validation_from: str | None = option(None, "Validate on what is dated from this time on, such as 2021-07-04T16:00.")
    test_from: str | None = option(None, "Test on what is dated from this time on.")
    log_scale: float = option(0.0, "Learn physical values as log(1 + x / this); 0 is linear.", low=0)
    cache_dir: str | None = option(
        None,
        "Where decoded frames are kept; unset, $FOREFRAME_CACHE or ~/.cache/foreframe.",
        jobs=_USING,
        free=True,
        path=True,
    )
    cache_gb: float = option(
        50.0, "Beyond this size the cache drops what no job is using, oldest first.", low=0, jobs=_USING, free=True
    )
    labels: bool = option(False, "Condition on each sequence's class: its folder's name, or the data set's own.")
    instructions: bool = option(False, "Condition on the sentences of LeRobot or RLDS episodes.", jobs=_SCORING)
    captions: str | None = option(
        None, "Condition on the sentences of a CSV file with the columns file,text.", jobs=_USING, path=True
    )

    # Each of the rest belongs to the formats that name it in `data.FORMATS`.
    conditioned: bool = option(False, "Give the generator the data's actions, cameras or extra fields.")
    conditioning: str | None = option(
        None, "An .npy file of actions, per-sequence values or particle types.", path=True
    )
    action_clip: float = option(0.0, "Limit actions to plus or minus this; 0 is no limit.", low=0)
    episode_values: str | None = option(None, "Keys under episode_metadata to condition on.")
    camera: str | None = option(None, "Which camera to read, where there are several.")
    include: str | None = option(None, "Read only the files that match this pattern, such as '*.jpg' or 'top/*'.")
    key: str | None = option(None, "Which array, variables, quantity or states to read, such as frames or u,v.")
    inputs: str | None = option(
        None, "Variables that are read but not predicted, such as orog,time_of_day,time_of_year."
    )
    level: str | None = option(None, "Which level of a further dimension, such as 850 or depth=0.5,band=2.")
    axes: str | None = option(None, "Axis order of an array or TIFF, such as NTHWC, TNHW, NTD or NTPD.")
    bounds: str | None = option(None, "The walls around particles: low and high for each axis, such as 0,1,0,1.")
    missing: float | None = option(None, "A value that stands for no measurement, such as -9999.")
    raw_values: bool = option(False, "Take values as stored, whatever scale, fill or packing the file states.")
    split_cuts: bool = option(True, "Find the scene cuts in videos, and keep every clip between two.")
    value_range: str | None = option(None, "An array's black and white, such as 0,255; or physical.")
    columns: str | None = option(None, "Which columns of a CSV file to read, by name.")
    time_column: str | None = option(None, "The column that orders a table's rows; none keeps the file's order.")
    group_columns: str | None = option(None, "The columns that tell a table's sequences apart, such as station.")
    record_shape: str | None = option(None, "H,T,W,C of flat records, which do not store it.")
    strip_width: int | None = option(None, "Images are strips of frames this wide; 0 if never.", low=0)
    ucf_split: int = option(1, "Which of UCF-101's three lists to follow.", choices=(1, 2, 3))
    digits: int | None = option(None, "Digits in a clip; unset, 2 for MNIST and 1 otherwise.", low=1, high=16)
    digit_size: int | None = option(None, "Pixels across a digit; unset, 7/16 of the frame.", low=2)
    turn: float = option(0.0, "Digits turn left or right by this many radians as the context ends.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.length > MAX_CLIP_FRAMES:
            raise UserError(f"--context plus --horizon must be at most {MAX_CLIP_FRAMES}, got {self.length}.")
        if self.labels and (self.instructions or self.captions):
            raise UserError("A run takes --labels or sentences, not both.")
        if self.data == "":
            raise UserError("--data is empty. Give it a file or folder.")

    @property
    def length(self) -> int:
        """Frames in a clip."""
        return self.context + self.horizon

    @property
    def span(self) -> int:
        """Frames of the sequence that a clip stretches over."""
        return (self.length - 1) * self.stride + 1

    @property
    def shortest_sequence(self) -> int:
        """Frames that a sequence needs to give a clip. Padding may stand in for all of the context but one frame."""
        return self.horizon * self.stride + 1 if self.pad_short else self.span
