"""Any tree of videos, GIFs, folders of frames and image strips."""

import collections
import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

from foreframe.data.corpus import Corpus, split_of_folders
from foreframe.data.io.array_files import ARRAY
from foreframe.data.io.decoding import IMAGE, VIDEO, Header, image_frames, image_header, strip_frames, video_frames
from foreframe.data.io.video_cache import Video, read_videos
from foreframe.data.options import DataOptions
from foreframe.data.survey import Survey
from foreframe.utils.errors import UserError

_FEWEST_IN_A_STRIP = 4


def recognises(survey: Survey) -> bool:
    """Whether there is a video other than a GIF, or over twice as many images and GIFs as arrays and tables."""
    # A picture or two beside arrays or tables is a preview, not the data.
    others, gifs = survey.matching(rf"{ARRAY}|.*\.[ct]sv"), survey.matching(r".*\.gif")
    return len(survey.matching(VIDEO)) > len(gifs) or len(survey.matching(IMAGE) + gifs) > 2 * len(others)


def read(options: DataOptions) -> Corpus:
    """A sequence for each video, image of several pages, strip, or folder of single frames."""
    survey = Survey(options)
    video_files = survey.matching(VIDEO)
    if survey.path.is_file() and not survey.matching(IMAGE):
        video_files = [survey.path]
    elif not video_files:
        survey.require(IMAGE, "videos or images", options.dataset)

    def video_at(path: Path, files: list[Path], frames: "functools.partial[Iterator]") -> Video:
        return Video(survey.name(path), files, frames, split_of_folders(path.relative_to(survey.root).parts))

    videos = [video_at(path, [path], functools.partial(video_frames, path)) for path in video_files]
    folders = collections.defaultdict(list)
    for path in survey.matching(IMAGE):
        folders[path.parent].append(path)
    # Images that lie beside videos are their thumbnails.
    for folder in [folder for folder in folders if folder not in {path.parent for path in video_files}]:
        images = folders[folder]
        header = _first_header(images)
        if header and header.pages > 1:
            videos += [video_at(p, [p], functools.partial(image_frames, [p])) for p in images]
        elif _is_strip(header, options):
            videos += [video_at(p, [p], functools.partial(strip_frames, p, options.strip_width)) for p in images]
        else:
            videos.append(video_at(folder, images, functools.partial(image_frames, images)))
    corpus = read_videos(videos, options)
    if strips := sum(video.frames.func is strip_frames for video in videos):  # type: ignore[attr-defined]
        corpus.notes.append(f"Read {strips} wide images as strips of frames; --strip_width=0 would not.")
    if arrays := survey.matching(ARRAY):
        corpus.notes.append(f"Left out {len(arrays)} arrays, such as {arrays[0].name}; --dataset=arrays reads those.")
    return corpus


def _first_header(images: list[Path]) -> Header | None:
    for path in images[:3]:
        with contextlib.suppress(UserError):  # It is reported when it is decoded.
            return image_header(path, path)
    return None


def _is_strip(header: Header | None, options: DataOptions) -> bool:
    if options.strip_width is not None:
        return options.strip_width > 0
    return (
        header is not None and header.width % header.height == 0 and header.width >= _FEWEST_IN_A_STRIP * header.height
    )
