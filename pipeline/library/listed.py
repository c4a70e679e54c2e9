"""Which videos a folder's files were made from, so that no new file loses the captions of another video."""

from collections.abc import Collection, Iterable
from pathlib import Path

from reelcap.data.digests import file_digests
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note, some
from reelcap.data.paths import whole_path
from reelcap.pipeline.library.formats import TABLE
from reelcap.pipeline.library.record import KnownVideo, VideoRecord, content_of
from reelcap.pipeline.storage.output_folder import OutputFolder


class Listed:
    """For a command that is about to replace `files` with those of `videos`. It recognises those that have moved."""

    def __init__(self, record: VideoRecord, files: Iterable[Path], videos: Collection[Path], cache: Path) -> None:
        self._record = record
        self._paths = {str(whole_path(video)): video for video in videos}
        self._sources = {
            file: its for file in files if (its := record.files.get(record.name_of(file))) and file.exists()
        }
        # New videos are hashed now only if one of them may be a known video that has moved.
        known_paths = {one.path for copies in record.copies.values() for one in copies}
        digests = file_digests([video for path, video in self._paths.items() if path in known_paths], cache)
        in_place = {(str(whole_path(video)), content_of(digest)) for video, digest in digests.items()}
        expected = [*record.listed, *(one for its in self._sources.values() for one in its)]
        have_moved = any((one.path, content_of(one.id)) not in in_place for one in expected if one.id)
        record.recognise(file_digests(videos, cache) if have_moved else digests)
        contents = {content_of(one.id) for one in record.present.values()}
        self._absent = {one for one in expected if content_of(one.id) not in contents}

    def require_none_lost(self, folder: OutputFolder) -> None:
        """Captions may go only if their video was replaced, or deleted from a folder whose others are still named."""
        continued = {one.root for one in self._record.present.values() if one.root}
        for file, sources in self._sources.items():
            gone = (one for one in sources if one in self._absent and one.path not in self._paths)
            _refuse_if_any(folder, file, [one for one in gone if one.root not in continued or Path(one.path).exists()])

    def videos_in(self, files: Iterable[Path]) -> set[Path]:
        """The named videos that these files have already."""
        paths = {one.path for file in files for one in self._sources.get(file, ())}
        return {self._paths[path] for path in paths & self._paths.keys()}

    def notes(self, tables: Iterable[Path]) -> list[str]:
        listed = {one.path for file in tables for one in self._sources.get(file, ())}
        replaced = {str(self._paths[one.path]) for one in self._absent if one.id and one.path in self._paths}
        return [
            *counted_note("Videos that are no longer listed", sorted(listed - self._paths.keys())),
            *counted_note("Other videos than before under the same names, with new captions", sorted(replaced)),
        ]


def require_made_from(video: KnownVideo, file: Path, record: VideoRecord, folder: OutputFolder) -> None:
    """Refuse to replace a file of another video, which is not named now, with one of this."""
    sources = record.files.get(record.name_of(file), ())
    others = [one for one in sources if one.path != video.path and one not in record.present.values()]
    _refuse_if_any(folder, file, others)


def _refuse_if_any(folder: OutputFolder, file: Path, others: Collection[KnownVideo]) -> None:
    """Refuse to replace a file that was made from these other videos. One that is kept anyway loses nothing."""
    if folder.overwrite or not others or not file.exists():
        return
    if file.name == TABLE or not folder.reason_to_keep(file):
        paths = sorted({one.path for one in others})
        raise InputError(
            f"{file}: holds the captions of other videos, which would be lost ({some(paths)}). "
            "Name those videos too, give another --out, or add --overwrite to replace them."
        )
