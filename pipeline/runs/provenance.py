"""provenance.json: how a run was made. It is for people to read, and no key covers any of it."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from reelcap.data.checksums import RECORD_ERRORS, read_record, write_if_possible
from reelcap.data.errors import InputError
from reelcap.data.store.store import Store
from reelcap.pipeline.devices.made import Made, made_now, versions
from reelcap.pipeline.devices.resources import usable_cores
from reelcap.pipeline.features.stored import Manifest
from reelcap.pipeline.model_folder.card import ModelCard
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.sealed import Output, digest_of
from reelcap.pipeline.weights.hub import commit_in
from reelcap.pipeline.weights.locate import weights_name
from reelcap.pipeline.weights.pretrained import pretrained_weights

VERSION = 1


@dataclass(frozen=True)
class Provenance:
    stages: Mapping[str, Made] = field(default_factory=dict)
    flow_run: Mapping[str, str] | None = None
    """Its `id` and `name`; None for a task that was called by itself."""

    def with_stages(self, outputs: Mapping[str, Output]) -> "Provenance":
        return Provenance({**self.stages, **{name: output.made for name, output in outputs.items()}}, self.flow_run)

    def record(self, settings: Settings, model: Output | None, cache: Path) -> dict:
        """A stage names its own versions only if it came from the cache, and other ones made it."""
        stages = {
            name: {key: value for key, value in made.items() if (key, value) != ("versions", versions())}
            for name, made in self.stages.items()
        }
        return {
            "version": VERSION,
            "flow_run": self.flow_run,
            "machine": f"{platform.system()} {platform.machine()}, {usable_cores()} cores",
            "versions": versions(),
            "weights": _weights(settings, model, cache),
            "stages": stages,
        }


def extraction_made(
    seconds: float, extracted: int, devices: Sequence[str], manifests: Sequence[Manifest], cache: Path
) -> Made:
    """Of the last run that extracted any of just these features, which keeps this beside them. It says how many.

    The store knows the precision of all features.
    """
    computed = [one for one in manifests if not one.identity.imported]
    precisions = {one.identity.name: " and ".join(one.precisions) for one in computed}
    device = {"device": " and ".join(sorted(set(devices)))} if devices else {}
    precision = " and ".join(sorted({one for its in manifests for one in its.precisions if one}))
    made = {"seconds": seconds, **device, "precision": precision, "streams": precisions, "videos": extracted}
    if not computed:
        return made
    features = digest_of([(one.identity, sorted(set(one.videos.values()))) for one in computed])
    record = Store(cache, computed[0].identity).folder / f"made-{features[:24]}.json"
    if extracted:
        write_if_possible(record, {"version": VERSION, "made": made_now(made, 0)})
    with suppress(OSError, InputError, *RECORD_ERRORS):
        return read_record(record, VERSION)["made"]
    return made


def _weights(settings: Settings, model: Output | None, cache: Path) -> dict[str, dict[str, object]]:
    """By name: the commit on the hub, if they came from there, and an extractor's digest."""
    if not model:
        pretrained = pretrained_weights(settings, cache)
        return {pretrained.name: {"revision": commit_in(pretrained.obtain()) or None}} if pretrained else {}
    card = ModelCard.load(model.folder)
    weights: dict[str, dict[str, object]] = {name: {"revision": one.commit} for name, one in card.revisions.items()}
    for stream in card.streams:
        if stream.weights and not stream.imported:
            its = weights.setdefault(weights_name(stream.name), {"revision": None})
            its |= {"digest": stream.weights, **({"seeded": True} if stream.seeded else {})}
    return weights
