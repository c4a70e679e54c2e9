"""The one record of anything that Reelcap downloads. The modules beside this one make it for each kind of thing."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from reelcap.extractors.hub.revisions import Revision
from reelcap.pipeline.weights.download import Source, fetch
from reelcap.pipeline.weights.errors import as_input_errors


@dataclass(frozen=True, kw_only=True)
class Weights:
    """An extractor's checkpoint, a pretrained model's files, a tokenizer or word vectors, on this machine or not."""

    name: str
    """What messages call them."""
    location: Path
    """The user's own copy, or else the folder of the cache into which they are downloaded."""
    setting: str
    """The key of the setting with which a user names an own copy."""
    otherwise: str
    """How the message about a failed download ends, such as "or name it with --set ..."."""
    find: Callable[[], Path | None]
    """Gives their file or folder if they are whole on this machine, and asks no server. It refuses a bad own copy."""
    source: Callable[[], Source]
    """Gives where they are published. This is a function because some extractors need torch to tell."""
    revision: Revision | None = None
    """The revision on the hub that a saved model has recorded, which replaces the one that `source` names."""
    require_libraries: Callable[[], None] = lambda: None
    """Raises `InputError` if a library is missing without which they are no use."""
    after_download: Callable[[Path], Path] = lambda checkpoint: checkpoint
    """From the downloaded checkpoint to the path that `find` gives from then on."""
    files: Callable[[Path], list[Path]] = lambda path: [path]
    """From the path that `find` gives to all the files that decide a result."""
    download_bytes: int | None = None
    """The size of the download, if that is known without asking a server."""
    unpacked_bytes: int = 0
    """What `after_download` adds to the disk."""

    def obtain(self) -> Path:
        """Their file or folder, downloaded first if this machine lacks it."""
        self.require_libraries()
        if path := self.find():
            return path
        with as_input_errors():
            checkpoint = fetch(self.source(), self.location, self.otherwise, self.revision)
        return self.after_download(checkpoint)
