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
    """The flow run's `id` and `name`; None for a task that was called by itself."""

    def with_stages(self, outputs: Mapping[str, Output]) -> "Provenance":
        """A copy that also says how each of these outputs, by its stage's name, was made."""
        return Provenance({**self.stages, **{name: output.made for name, output in outputs.items()}}, self.flow_run)

    def record(self, settings: Settings, model: Output | None, cache: Path) -> dict:
        """The content of provenance.json. A stage lists the libraries' versions only if they were not this run's."""
        stages = {name: dict(made) for name, made in self.stages.items()}
        for made in stages.values():
            if made.get("versions") == versions():
                del made["versions"]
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
    """How the features of these manifests were made, by a run that `extracted` so many videos on these devices.

    A run that extracted some keeps that beside the features. One that extracted none gives the last such record.
    """
    computed = [manifest for manifest in manifests if not manifest.identity.imported]
    precisions = {precision for manifest in manifests for precision in manifest.precisions if precision}
    made: Made = {"seconds": seconds}
    if devices:
        made["device"] = " and ".join(sorted(set(devices)))
    made["precision"] = " and ".join(sorted(precisions))
    made["streams"] = {manifest.identity.name: " and ".join(manifest.precisions) for manifest in computed}
    made["videos"] = extracted
    if not computed:
        return made
    features = digest_of([(manifest.identity, sorted(set(manifest.videos.values()))) for manifest in computed])
    record = Store(cache, computed[0].identity).folder / f"made-{features[:24]}.json"
    if extracted:
        write_if_possible(record, {"version": VERSION, "made": made_now(made, 0)})
    with suppress(OSError, InputError, *RECORD_ERRORS):
        return read_record(record, VERSION)["made"]
    return made


def _weights(settings: Settings, model: Output | None, cache: Path) -> dict[str, dict[str, object]]:
    """The run's pretrained weights by name: their commit, if they came from the hub, and an extractor's digest."""
    if not model:
        pretrained = pretrained_weights(settings, cache)
        return {pretrained.name: {"revision": commit_in(pretrained.obtain()) or None}} if pretrained else {}
    card = ModelCard.load(model.folder)
    weights: dict[str, dict[str, object]] = {}
    for name, revision in card.revisions.items():
        weights[name] = {"revision": revision.commit}
    for stream in card.streams:
        if stream.weights and not stream.imported:
            entry = weights.setdefault(weights_name(stream.name), {"revision": None})
            entry["digest"] = stream.weights
            if stream.seeded:
                entry["seeded"] = True
    return weights
