"""Features for `caption`: the same numbers as the store would hold, with nothing stored."""

from collections import defaultdict, deque
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from data.digests import Hashed
from data.errors import InputError
from data.store.identity import Identity
from data.video.grid import Cutting
from data.video.messages import Done, Failed
from pipeline.features.compute import Job, Outcome, extract_videos
from pipeline.features.identity import plugin_digest
from pipeline.features.networks import Network, load_network
from pipeline.features.plan import Failure
from pipeline.settings.extract import ExtractSettings

Streams = list[tuple[Identity, Network]]


@dataclass(frozen=True)
class Piece:
    path: Path
    start_seconds: float
    end_seconds: float
    features: list[np.ndarray]
    filmstrip: bytes
    damaged_frames: int = 0


def load_networks(identities: Sequence[Identity], settings: ExtractSettings, cache: Path) -> Streams:
    """The extractors that a model was trained on; a plug-in's as it is now."""
    for identity in identities:
        if identity.imported:
            raise InputError(
                f"This model reads the imported features {identity.name}, which Reelcap cannot compute from a video. "
                "Import the new videos' features too, and use `reelcap evaluate`."
            )
    present = [replace(identity, plugin=plugin_digest(identity.name)) for identity in identities]
    return [(identity, load_network(identity, settings, cache)) for identity in present]


def features_of(
    paths: Sequence[Path],
    streams: Streams,
    settings: ExtractSettings,
    cutting: Cutting = None,
    hashed: Mapping[Path, Hashed] | None = None,
) -> Generator[Piece | Failure | None, None, None]:
    """In the order of `paths`, then of time. Each window or shot is read as if it were a clip of its own.

    A video that is damaged part-way gives the parts before the damage, then a `Failure`. None comes between batches
    and while waiting, as from `extract_videos`. A video that is no longer as it was `hashed` fails.
    """
    identities = [identity for identity, _ in streams]
    early: dict[int, deque[Outcome]] = defaultdict(deque)
    turn = 0
    jobs = [Job(path, identities, cutting, (hashed or {}).get(path)) for path in paths]
    with closing(extract_videos(jobs, dict(streams), settings)) as outcomes:
        for item in outcomes:
            if not item:
                yield None
                continue
            position, arrived = item
            early[position].append(arrived)
            while early[turn]:
                path, outcome = paths[turn], early[turn].popleft()
                if isinstance(outcome, Failed):
                    yield Failure(path.stem, str(path), outcome.reason)
                elif not isinstance(outcome, Done):
                    features = [outcome.features[identity] for identity in identities]
                    yield Piece(
                        path,
                        outcome.start_seconds,
                        outcome.end_seconds,
                        features,
                        outcome.filmstrip,
                        outcome.damaged_frames,
                    )
                if isinstance(outcome, Done | Failed):
                    del early[turn]
                    turn += 1
