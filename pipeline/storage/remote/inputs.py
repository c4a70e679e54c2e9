"""A dataset's inputs at addresses. Caption files are downloaded, and videos are only listed."""

import re
from collections.abc import Sequence
from pathlib import Path

from reelcap.data.addresses import Address, Location
from reelcap.data.captions.sidecars import SUFFIXES
from reelcap.data.errors import InputError
from reelcap.data.mirrors import mirror_path
from reelcap.data.video.files import Listing, list_folder, remote_listing, without_videos
from reelcap.pipeline.storage.remote import bucket
from reelcap.pipeline.storage.remote.bucket import RemoteFolder
from reelcap.pipeline.storage.remote.copies import add_empty_files, local_folder

_COMPANION = re.compile(r"(?i)(youtube_mapping|category|(.*[^a-z])?(video|prompt|caption)s?([^a-z0-9].*)?)\.txt")
"""The files that the readers may look for beside a caption file."""


class Inputs:
    """Turns a dataset's paths and addresses into what the readers take. No address is listed twice."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._folders: dict[Address, RemoteFolder] = {}
        self._top_levels: dict[Address, RemoteFolder] = {}

    def videos(self, folder: Location) -> Listing:
        """The listing of a folder of videos. A remote one with none is refused, since any prefix can be listed."""
        if not isinstance(folder, Address):
            return list_folder(folder)
        remote = self._folder(folder)
        listing = remote_listing(mirror_path(folder, self._cache), remote.files, remote.odd_names)
        if not listing.videos:
            raise InputError(f"{folder}: {without_videos(listing)}.")
        return listing

    def captions(self, files: Sequence[Location]) -> list[Path]:
        """The local path of each caption file or folder of them."""
        return [self._copy(file) if isinstance(file, Address) else file for file in files]

    def _copy(self, address: Address) -> Path:
        """Download a caption file with its companions, or a folder's caption files."""
        is_folder = address in self._folders or not bucket.file_at(address)
        remote = self._folder(address) if is_folder else self._top_level(address.parent)
        if not remote.files:
            raise InputError(f"{address}: no such file or folder.")

        def is_wanted(name: str) -> bool:
            if is_folder:
                return name.lower().endswith(SUFFIXES)
            return name == address.name or bool(_COMPANION.fullmatch(name))

        add_empty_files(remote, local_folder(remote, is_wanted, self._cache, recursive=is_folder))
        return mirror_path(address, self._cache)

    def _folder(self, address: Address) -> RemoteFolder:
        if address not in self._folders:
            self._folders[address] = bucket.list_files(address)
        return self._folders[address]

    def _top_level(self, address: Address) -> RemoteFolder:
        """The files of a folder, without those of its subfolders."""
        if whole := self._folders.get(address):
            return RemoteFolder(address, {name: file for name, file in whole.files.items() if "/" not in name}, [])
        if address not in self._top_levels:
            self._top_levels[address] = bucket.list_files(address, recursive=False)
        return self._top_levels[address]
