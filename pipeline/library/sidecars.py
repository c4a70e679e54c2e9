"""The files that each video has to itself: its captions as text or subtitles, its speech, and its explanations."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from reelcap.data.atomic import encoded
from reelcap.data.digests import file_digests
from reelcap.data.paths import whole_path
from reelcap.pipeline.captioning.loaded_backend import SavePicture
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import VideoCaptions
from reelcap.pipeline.features.live import DecodedClip
from reelcap.pipeline.library.formats import FORMATS, MARK, SubtitleFormat
from reelcap.pipeline.library.listed import require_made_from
from reelcap.pipeline.library.opening import open_library
from reelcap.pipeline.library.paths import Library, sidecar_names
from reelcap.pipeline.library.record import KnownVideo, VideoRecord
from reelcap.pipeline.library.subtitles import subtitles
from reelcap.pipeline.library.tables import as_text
from reelcap.pipeline.storage.output_folder import OutputFolder, output_folder


@dataclass(frozen=True)
class Sidecar:
    """One kind of text file, of which each video gets its own."""

    format: str
    paths: Mapping[Path, Path]
    """By video."""
    is_speech: bool = False

    @property
    def label(self) -> str:
        return f".speech.{self.format}" if self.is_speech else f".{self.format}"

    def write(self, video: VideoCaptions, timed: bool, folder: OutputFolder, record: VideoRecord) -> None:
        """Write a video's file, or remove it if it would hold no speech."""
        path = self.paths[video.video]
        if self.is_speech:
            cues = video.corrected_cues
            if not cues:
                folder.remove([path])
                return
            text = subtitles(cues, self.format)
        elif self.format == "txt":
            text = as_text(video.parts, timed)
        else:
            text = subtitles([(*part.span, part.caption) for part in video.parts], self.format)
        if folder.write_or_keep(path, encoded(text)):
            record.set_sources(path, [record.present[video.video]])


def sidecars_for(library: Library, out: Path, formats: Collection[str], speech: bool) -> Iterator[Sidecar]:
    """The kinds of sidecar that `formats` ask for. Speech is written in the format of the subtitles, or else as SRT."""

    def paths(places: Mapping[Path, Path], ending: str) -> dict[Path, Path]:
        return {video: out / f"{name}{ending}" for video, name in sidecar_names(places).items()}

    if "txt" in formats:
        yield Sidecar("txt", paths(library.places, FORMATS["txt"].sidecar_ending))
    subtitle_formats = [name for name in get_args(SubtitleFormat) if name in formats]
    for name in subtitle_formats:
        yield Sidecar(name, paths(library.places_for(out), FORMATS[name].sidecar_ending))
    if speech:
        for name in subtitle_formats or ["srt"]:
            yield Sidecar(name, paths(library.places_for(out), f"{MARK}speech.{name}"), is_speech=True)


def picture_saver(
    request: CaptionRequest, library: Library, out: Path, open_record: VideoRecord | None = None
) -> SavePicture:
    """A function that saves a clip's explanation in `out`. A caller that gives its `open_record` must also save it."""
    names = sidecar_names(library.places_for(out))

    def save(clip: DecodedClip, png: bytes) -> Path:
        start = f"-{clip.start_seconds:07.1f}s" if request.cutting else ""
        path = out / f"{names[clip.path]}{start}{FORMATS['png'].sidecar_ending}"
        with output_folder(out, "caption") as folder:
            record = open_record
            if record is None:
                record, _ = open_library(folder)
            if request.remember:
                record.recognise(file_digests([clip.path], request.model.cache))
            video = record.present.get(clip.path, KnownVideo(str(whole_path(clip.path))))
            require_made_from(video, path, record, folder)
            folder.write(path, png)
            record.set_sources(path, [video])
            if open_record is None:
                record.save()
        return path

    return save
