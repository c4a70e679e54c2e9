"""What names a set of features, and with it their folder in the store."""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from reelcap.data.atomic import write_json
from reelcap.data.checksums import RECORD_ERRORS, read_record, with_checksum

FOLDER = "features"
FILE = "identity.json"
FORMAT = 2
"""Format 2 added `settings` and `plugin`. An identity without them is still written as format 1."""


@dataclass(frozen=True)
class Identity:
    """All that decides a stream's features, but for the video and the precision."""

    name: str
    steps: int
    weights: str
    """The weights' digest, or empty if there are none. For imported features, the digest of their files."""
    preprocessing: str
    version: int
    seeded: bool = False
    imported: bool = False
    settings: str = ""
    """The settings that change this extractor's features, as JSON."""
    plugin: str = ""
    """The digest of a plug-in extractor's file."""

    def can_replace(self, trained_on: "Identity") -> bool:
        """Whether a model that was trained on the features `trained_on` may be used on these.

        Another dataset's import is taken on trust, and so is a plug-in that has been edited or has gained settings.
        """
        if self.imported and trained_on.imported:
            return (self.name, self.steps) == (trained_on.name, trained_on.steps)
        settings = json.loads(self.settings or "{}")
        trained_settings = json.loads(trained_on.settings or "{}")
        same_network = replace(self, settings="", plugin="") == replace(trained_on, settings="", plugin="")
        return same_network and trained_settings.items() <= settings.items()

    def record(self) -> dict[str, object]:
        """The fields for files and keys. Format 2's are left out if empty, so that format 1's keys stay."""
        return {name: value for name, value in asdict(self).items() if value or name not in ("settings", "plugin")}

    def save(self, folder: Path) -> None:
        version = FORMAT if self.plugin or self.settings else 1
        write_json(folder / FILE, with_checksum({"format": version, "identity": self.record()}))

    @property
    def key(self) -> str:
        """The name of the features' folder: the extractor's name, the steps, and a digest of all fields."""
        digest = hashlib.sha256(json.dumps(self.record(), sort_keys=True).encode()).hexdigest()
        label = re.sub(r"[^A-Za-z0-9_.]+", "-", self.name)[-60:].strip("-.")
        return f"{label}-{self.steps}-{digest[:16]}"


def stored_identities(cache: Path) -> list[Identity]:
    """The identities of all features in the cache."""
    identities = []
    for path in sorted((cache / FOLDER).glob(f"*/{FILE}")):
        with suppress(FileNotFoundError, *RECORD_ERRORS):  # a damaged one is written again by the next run to use it
            record = read_record(path, FORMAT)
            if (identity := Identity(**record["identity"])).key == path.parent.name:
                identities.append(identity)
    return identities


def last_written(identities: Iterable[Identity], cache: Path) -> Identity:
    """The stored identity, among these, that gained features last."""
    return max(identities, key=lambda identity: (cache / FOLDER / identity.key / FILE).stat().st_mtime_ns)
