"""Any tree of videos, GIFs, folders of frames and image strips."""

import collections
import functools
from collections.abc import Iterator
from pathlib import Path

from data.corpus import Corpus, split_of_folders
from data.decoding import IMAGE, VIDEO, image_frames, image_size, strip_frames, video_frames
from data.footage import Footage, read_footage
from data.options import DataOptions
from data.survey import Survey
from utils.errors import UserError

_FEWEST_IN_A_STRIP = 4


def recognises(survey: Survey) -> bool:
    # A picture or two beside arrays or tables is a preview, not the data.
    others = survey.matching(r".*\.(np[yz]|h5|hdf5?|[ct]sv)")
    return bool(survey.matching(VIDEO)) or len(survey.matching(IMAGE)) > (2 * len(others))


def read(options: DataOptions) -> Corpus:
    survey = Survey(options)
    videos = survey.matching(VIDEO)
    if survey.path.is_file() and not survey.matching(IMAGE):
        videos = [survey.path]
    elif not videos:
        survey.require(IMAGE, "videos or images", options.dataset)

    def footage(path: Path, files: list[Path], frames: "functools.partial[Iterator]") -> Footage:
        return Footage(survey.name(path), files, frames, split_of_folders(path.relative_to(survey.root).parts))

    reels = [footage(path, [path], functools.partial(video_frames, path)) for path in videos]
    folders = collections.defaultdict(list)
    for path in survey.matching(IMAGE):
        folders[path.parent].append(path)
    # Images that lie beside videos are their thumbnails.
    for folder in [folder for folder in folders if folder not in {path.parent for path in videos}]:
        images = folders[folder]
        if _are_strips(images, options):
            reels += [footage(p, [p], functools.partial(strip_frames, p, options.strip_width)) for p in images]
        else:
            reels.append(footage(folder, images, functools.partial(image_frames, images)))
    corpus = read_footage(reels, options)
    if strips := sum(reel.frames.func is strip_frames for reel in reels):  # type: ignore[attr-defined]
        corpus.notes.append(f"Read {strips} wide images as strips of frames; --strip_width=0 would not.")
    return corpus


def _are_strips(images: list[Path], options: DataOptions) -> bool:
    if options.strip_width is not None:
        return options.strip_width > 0
    for path in images[:3]:
        try:
            height, width = image_size(path, path)
        except UserError:
            continue  # It is reported when it is decoded.
        return width % height == 0 and width >= _FEWEST_IN_A_STRIP * height
    return False
