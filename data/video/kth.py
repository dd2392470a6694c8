"""KTH actions (Schuldt, Laptev and Caputo, 2004): persons 1-16 train and 17-25 test."""

import functools
import re
from pathlib import Path

from foreframe.data.dataset import Dataset
from foreframe.data.files.survey import Survey
from foreframe.data.options import DataOptions
from foreframe.data.video.decoding import timed_frames
from foreframe.data.video.video_cache import Video, read_videos

_NAME = r"person\d\d_[a-z]+_d\d"
FILES = rf"{_NAME}(_uncomp)?\.avi"
_LAST_TRAINING_PERSON = 16


def recognises(survey: Survey) -> bool:
    """Whether several videos are named like person01_boxing_d1.avi."""
    # One clip by itself is just a video, whichever person it shows.
    return len(survey.matching(FILES)) > 1


def read(options: DataOptions) -> Dataset:
    """Grey videos, split by person. With 00sequences.txt, clips stay where the person is in view."""
    survey = Survey(options)
    files = survey.require(FILES, "videos named like person01_boxing_d1_uncomp.avi", options.dataset)
    listing = survey.nearby("00sequences.txt")
    ranges = read_ranges(listing) if listing else {}
    videos = []
    for path in files:
        name = path.stem.lower().removesuffix("_uncomp")
        split = "train" if int(name[6:8]) <= _LAST_TRAINING_PERSON else "test"
        frames, action = functools.partial(timed_frames, path), name.split("_")[1]
        videos.append(Video(name, [path], frames, split, ranges=ranges.get(name), label=action, fork_safe=True))
    dataset = read_videos(videos, options, channels=1)
    if unlisted := sum(video.ranges is None for video in videos):
        dataset.notes.append(
            f"Warning: found no ranges in a 00sequences.txt for {unlisted} of {len(videos)} videos, so their clips "
            "may show empty background. That file is a separate download."
        )
    return dataset


def read_ranges(path: Path) -> dict[str, list[tuple[int, int]]]:
    """Where the person is in view, as [start, stop) from 0. The file counts from 1, inclusively."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return {
        name: [(max(int(first) - 1, 0), int(last)) for first, last in re.findall(r"(\d+) *- *(\d+)", spans)]
        for name, spans in re.findall(rf"({_NAME})[ \t]+frames(.*)", text)
    }
