"""Reads any tree of videos, GIFs, TIFF stacks, folders of frames and image strips."""

import collections
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

from foreframe.data.arrays.array_files import ARRAY
from foreframe.data.dataset import Dataset, Part
from foreframe.data.files import progress
from foreframe.data.files.survey import Survey
from foreframe.data.files.unread import skipped_annotations
from foreframe.data.options import DataOptions
from foreframe.data.times.frame_names import order_frames, step_in_names
from foreframe.data.video import tiff
from foreframe.data.video.decoding import IMAGE, VIDEO, Header, image_frames, image_header, strip_frames, timed_frames
from foreframe.data.video.frame_times import holes_note
from foreframe.data.video.video_cache import DecodedVideo, Video, decode_videos
from foreframe.utils.errors import UserError

_FEWEST_IN_A_STRIP = 4
_GIF = r".*\.gif"
FILES = f"{VIDEO}|{IMAGE}"


def recognises(survey: Survey) -> bool:
    """Whether there is a video other than a GIF, or over twice as many images and GIFs as arrays and tables."""
    # A picture or two beside arrays or tables is a preview, not the data.
    others, gifs = survey.matching(rf"{ARRAY}|.*\.[ct]sv") + survey.stores, survey.matching(_GIF)
    return len(survey.matching(VIDEO)) > len(gifs) or len(survey.matching(IMAGE) + gifs) > 2 * len(others)


def read(options: DataOptions) -> Dataset:
    """A sequence for each video, image of several pages, strip, or unbroken run of single frames."""
    found = _Finder(options)
    dataset, decoded = decode_videos(found.videos, options)
    dataset.notes.extend(found.notes)
    dataset.notes.extend(holes_note(sum(len(one.holes) for one in decoded)))
    dataset.ambiguities.extend(found.ambiguities)
    dataset.unread.update(found.unread)
    dataset.grid.update(step_in_names([one.video.files for one in decoded]))
    if options.split_cuts and (cuts := sum(len(one.cuts) for one in decoded)):
        dataset.parts[:] = map(_between_cuts, decoded)
        dataset.notes.append(f"Found {cuts} scene cuts, which no clip crosses; --nosplit_cuts would let them.")
    return dataset


def _between_cuts(decoded: DecodedVideo) -> Part:
    shots = list(itertools.pairwise([0, *decoded.cuts, decoded.frames.shape[0]]))
    return dataclasses.replace(decoded.part(), ranges=shots, continuous=True)


class _Finder:
    """Finds the `videos` under --data, and collects the notes and ambiguities for their `Dataset`."""

    def __init__(self, options: DataOptions) -> None:
        self._options, self._survey = options, Survey(options)
        self.notes: list[str] = []
        self.ambiguities: list[str] = []
        self.unread: dict[Path, str] = {}
        self._strips = 0
        survey = self._survey
        movies, images = _by_folder(survey.matching(VIDEO)), _by_folder(survey.matching(IMAGE))
        if survey.path.is_file() and not images:
            movies = _by_folder([survey.path])
        elif not movies:
            survey.require(IMAGE, "videos or images", options.dataset)
        for folder in [folder for folder in movies if folder not in images and len(movies[folder]) > 1]:
            # GIFs of one picture each, as weather services publish them, are frames.
            only_gifs = all(path.suffix.lower() == ".gif" for path in movies[folder])
            if only_gifs and (header := self._first_header(movies[folder])) and header.pages == 1:
                images[folder] = movies.pop(folder)
        for folder in [folder for folder in movies if folder in images]:
            # Images beside videos are their thumbnails or frames, but a GIF beside many frames is their preview.
            only_gifs = all(path.suffix.lower() == ".gif" for path in movies[folder])
            previews = movies if only_gifs and len(images[folder]) > 2 * len(movies[folder]) else images
            self.unread |= {path: f"--include='*{path.suffix}'" for path in previews.pop(folder)}
        kept = {path for paths in movies.values() for path in paths}
        in_order = [path for path in survey.files if path in kept]
        self.videos = [self._video(path, [path], functools.partial(timed_frames, path)) for path in in_order]
        for folder, paths in images.items():
            self.videos += self._of_images(folder, paths)
        splits = survey.splits_of_names([video.name for video in self.videos])
        self.videos = [dataclasses.replace(video, split=splits[video.name]) for video in self.videos]
        if self._strips:
            self.notes.append(f"Read {self._strips} wide images as strips of frames; --strip_width=0 would not.")

    def _video(self, path: Path, files: list[Path], frames: "functools.partial[Iterator]") -> Video:
        return Video(self._survey.name(path), files, frames, fork_safe=True)

    def _of_images(self, folder: Path, images: list[Path]) -> list[Video]:
        progress.tick()
        options, header = self._options, self._first_header(images)
        if header and header.pages > 1:
            return [self._video(path, [path], functools.partial(image_frames, [path], options)) for path in images]
        if _is_strip(header, options):
            self._strips += len(images)
            return [self._video(p, [p], functools.partial(strip_frames, p, options.strip_width)) for p in images]
        ordered, videos = order_frames(images), []
        self.notes += ordered.notes
        self.ambiguities += ordered.ambiguities
        self.unread |= skipped_annotations(images, ordered)
        for pieces in ordered.records:
            record = self._survey.name(pieces[0][0]) if len(pieces) > 1 else None
            for paths in pieces:
                path = folder if len(ordered.sequences) == 1 else paths[0]
                video = self._video(path, paths, functools.partial(image_frames, paths, options))
                videos.append(dataclasses.replace(video, group=record, continuous=record is not None))
        return videos

    def _first_header(self, images: list[Path]) -> Header | None:
        for path in images[:3]:
            with contextlib.suppress(UserError):  # It is reported when it is decoded.
                if not tiff.holds_measurements(path):
                    return image_header(path, path)
                header = tiff.read_header(path, self._options)
                self.ambiguities += [header.ambiguity] if header.ambiguity else []
                return Header(header.height, header.width, header.frames)
        return None


def _by_folder(paths: list[Path]) -> dict[Path, list[Path]]:
    folders = collections.defaultdict(list)
    for path in paths:
        folders[path.parent].append(path)
    return dict(folders)


def _is_strip(header: Header | None, options: DataOptions) -> bool:
    if options.strip_width is not None:
        return options.strip_width > 0
    return (
        header is not None and header.width % header.height == 0 and header.width >= _FEWEST_IN_A_STRIP * header.height
    )
