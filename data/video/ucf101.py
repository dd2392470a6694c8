"""UCF-101 (Soomro, Zamir and Shah, 2012). Clips of one group come from one recording, and so share their split."""

import functools
import re

from foreframe.data.dataset import Dataset
from foreframe.data.files.survey import Survey
from foreframe.data.options import DataOptions
from foreframe.data.video.decoding import timed_frames
from foreframe.data.video.video_cache import Video, read_videos
from foreframe.utils.errors import UserError

FILES = r"v_[a-z]+_g\d\d_c\d\d\.avi"
_TEST_GROUPS_OF_SPLIT_1 = range(1, 8)


def recognises(survey: Survey) -> bool:
    """Whether several videos are named like v_Basketball_g01_c01.avi."""
    return len(survey.matching(FILES)) > 1


def read(options: DataOptions) -> Dataset:
    """Videos split by the lists of --ucf_split, or by group number where no list names them."""
    survey = Survey(options)
    files = survey.require(FILES, "videos named like v_Basketball_g01_c01.avi", options.dataset)
    listed: dict[str, str] = {}
    for split in ("train", "test"):
        name = f"{split}list0{options.ucf_split}.txt"
        if path := survey.nearby("ucfTrainTestlist", name):
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            listed |= dict.fromkeys(re.findall(FILES, text.lower()), split)
        elif options.ucf_split != 1:
            raise UserError(f"--ucf_split={options.ucf_split} needs ucfTrainTestlist/{name}, a separate download.")
    videos, notes = [], []
    for path in files:
        name = path.name.lower()
        group = name.rsplit("_", 1)[0]
        by_number = "test" if int(group[-2:]) in _TEST_GROUPS_OF_SPLIT_1 else "train"
        split = listed.get(name, by_number)
        frames, action = functools.partial(timed_frames, path), path.name.split("_")[1]
        videos.append(Video(path.name, [path], frames, split, group, label=action, fork_safe=True))
    if unlisted := sum(path.name.lower() not in listed for path in files):
        notes.append(f"{unlisted} videos are in no list; of those, groups 01-07 are for testing, as in split 1.")
    dataset = read_videos(videos, options)
    dataset.notes.extend(notes)
    return dataset
