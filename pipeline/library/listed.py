"""Which videos a folder's files were made from, so that no new file loses the captions of another video."""

from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path

from reelcap.data.digests import file_digests
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note, some
from reelcap.data.paths import whole_path
from reelcap.pipeline.library.formats import TABLE
from reelcap.pipeline.library.record import KnownVideo, VideoRecord, content_of
from reelcap.pipeline.storage.output_folder import OutputFolder


class ListedVideos:
    """The videos that `files` hold now, for a command that is about to write those files again from `videos`.

    Making one recognises the named videos that the record knows, even if they have moved.
    """

    def __init__(self, record: VideoRecord, files: Iterable[Path], videos: Collection[Path], cache: Path) -> None:
        self._record = record
        self._named = {str(whole_path(video)): video for video in videos}
        self._sources = {file: sources for file in files if (sources := record.sources_of(file)) and file.exists()}
        expected = [*record.listed, *chain(*self._sources.values())]
        self._recognise(expected, cache)
        contents = {content_of(known.id) for known in record.present.values()}
        self._absent = {known for known in expected if content_of(known.id) not in contents}

    def _recognise(self, expected: Iterable[KnownVideo], cache: Path) -> None:
        """Recognise the videos at known paths. The others are hashed now only if an expected video may have moved."""
        known_paths = {known.path for known in chain(*self._record.copies.values())}
        digests = file_digests([video for path, video in self._named.items() if path in known_paths], cache)
        in_place = {(str(whole_path(video)), content_of(digest)) for video, digest in digests.items()}
        if any((known.path, content_of(known.id)) not in in_place for known in expected if known.id):
            digests = file_digests(self._named.values(), cache)
        self._record.recognise(digests)

    def require_none_lost(self, folder: OutputFolder) -> None:
        """Refuse to lose a video's captions, unless it was replaced, or deleted from a folder that is still named."""
        named_roots = {known.root for known in self._record.present.values() if known.root}

        def is_lost(known: KnownVideo) -> bool:
            if known not in self._absent or known.path in self._named:
                return False
            return known.root not in named_roots or Path(known.path).exists()

        for file, sources in self._sources.items():
            _refuse_if_any(folder, file, list(filter(is_lost, sources)))

    def named_in(self, files: Iterable[Path]) -> set[Path]:
        """The named videos that these files have already."""
        return {self._named[path] for path in self._paths_in(files) & self._named.keys()}

    def notes(self, tables: Iterable[Path]) -> list[str]:
        """Notes on the videos that these tables have lost, and on those that others have replaced."""
        dropped = self._paths_in(tables) - self._named.keys()
        replaced = {str(self._named[known.path]) for known in self._absent if known.id and known.path in self._named}
        return [
            *counted_note("Videos that are no longer listed", sorted(dropped)),
            *counted_note("Other videos than before under the same names, with new captions", sorted(replaced)),
        ]

    def _paths_in(self, files: Iterable[Path]) -> set[str]:
        return {known.path for file in files for known in self._sources.get(file, ())}


def require_made_from(video: KnownVideo, file: Path, record: VideoRecord, folder: OutputFolder) -> None:
    """Refuse to replace a file of another video, which is not named now, with one of `video`."""
    others = [known for known in record.sources_of(file) if known.path != video.path]
    _refuse_if_any(folder, file, [known for known in others if known not in record.present.values()])


def _refuse_if_any(folder: OutputFolder, file: Path, others: Collection[KnownVideo]) -> None:
    """Refuse to replace a file that was made from these other videos. One that is kept anyway loses nothing."""
    if folder.overwrite or not others or not file.exists():
        return
    is_replaced_even_if_edited = file.name == TABLE and folder.knows(file)
    if is_replaced_even_if_edited or not folder.reason_to_keep(file):
        paths = sorted({known.path for known in others})
        raise InputError(
            f"{file}: holds the captions of other videos, which would be lost ({some(paths)}). "
            "Name those videos too, give another --out, or add --overwrite to replace them."
        )
