"""A dataset joined with its stored features: the clips that a model can learn from or be scored on."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from reelcap.data.datasets.dataset import Clip, Dataset
from reelcap.data.datasets.standard_splits import SPLITS
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note
from reelcap.data.store.damage import damage_note
from reelcap.data.store.identity import Identity
from reelcap.pipeline.features.stored import Manifest
from reelcap.pipeline.storage.sealed import digest_of


@dataclass(frozen=True)
class Counts:
    expected: int
    scored: int
    missing: int
    """Videos with captions and no file."""
    failed: int
    """Videos whose file cannot be read."""
    trained_on: int = 0
    """Videos that the model has learnt from, whether they are scored or not."""

    def to_json(self) -> dict[str, int]:
        return {name: count for name, count in vars(self).items() if count or name != "trained_on"}


class Corpus:
    """A plain class, since Prefect searches every field of a dataclass that a task is given unquoted."""

    def __init__(
        self,
        dataset: Dataset,
        manifests: Sequence[Manifest],
        failed: Mapping[str, str],
        max_failed: float = 1.0,
        captioned: Container[str] = (),
    ) -> None:
        """`failed` gives each unreadable video's reason. More than `max_failed` of a split is an error.

        A back end that reads frames has no manifests, and the usable clips are those that it `captioned`.
        """
        self.manifests, self._captioned = list(manifests), captioned
        self.standard, self.language = dataset.standard, dataset.language
        self.failed = {video: reason for video, reason in failed.items() if not self._is_usable(video)}
        self.clips: dict[str, list[Clip]] = {}
        self.counts: dict[str, Counts] = {}
        for split in SPLITS:
            clips = sorted(dataset.split(split), key=lambda clip: clip.id)
            usable = [clip for clip in clips if self._is_usable(clip.id)]
            broken = [clip for clip in clips if clip.id in self.failed]
            if len(broken) > max_failed * (len(usable) + len(broken)):
                listed = "".join(f"\n  {clip.path or clip.id}: {self.failed[clip.id]}" for clip in broken[:10])
                raise InputError(
                    f"{len(broken)} of {len(usable) + len(broken)} {split} videos failed, more than the "
                    f"{max_failed:.0%} that extract.max_failed allows. The others' features are kept.{listed}"
                )
            if broken and not usable:
                raise InputError(f"Every {split} video failed, such as {broken[0].id}: {self.failed[broken[0].id]}.")
            self.clips[split] = usable
            clips, usable, broken = ([clip for clip in each if clip.captions] for each in (clips, usable, broken))
            self.counts[split] = Counts(len(clips), len(usable), len(clips) - len(usable) - len(broken), len(broken))
        damaged = {clip: count for manifest in self.manifests for clip, count in manifest.damaged_frames.items()}
        on_reading = dict.fromkeys(note for manifest in self.manifests for note in manifest.notes)
        self.notes = [*dataset.notes, *on_reading, *damage_note(damaged)]
        """What anyone who reads scores on these clips should know."""
        lost = [clip.id for clip in dataset.split("test") if not clip.captions and not self._is_usable(clip.id)]
        self.notes += counted_note("Test clips that are missing or failed, and have no prediction", lost)
        self.earlier_training: dict[str, str] = {}
        """By key, a name for each clip that a model was trained on before, if this cache has its filmstrip."""
        self.digests = {split: self._digest(clips) for split, clips in self.clips.items()}
        """Of each split's captions, categories and features; no file's name plays a part."""

    def count_trained(self, split: str, videos: Sequence[str], leave_out: bool) -> None:
        gone, counts = set(videos if leave_out else ()), self.counts[split]
        self.counts[split] = replace(counts, scored=counts.scored - len(gone), trained_on=len(videos))
        self.clips[split] = [clip for clip in self.clips[split] if clip.id not in gone]
        self.digests[split] = self._digest(self.clips[split])

    @property
    def identities(self) -> list[Identity]:
        return [manifest.identity for manifest in self.manifests]

    @property
    def predicted_splits(self) -> list[str]:
        return [split for split in ("val", "test") if self.clips[split]]

    @property
    def scored_splits(self) -> list[str]:
        return [split for split in self.predicted_splits if self.counts[split].scored]

    def _is_usable(self, video: str) -> bool:
        return all(video in one.videos for one in self.manifests) if self.manifests else video in self._captioned

    def _digest(self, clips: list[Clip]) -> str:
        rows = [(c.id, c.captions, c.category, [manifest.videos[c.id] for manifest in self.manifests]) for c in clips]
        editions = [
            (clip.id, one.editions[clip.id]) for one in self.manifests for clip in clips if clip.id in one.editions
        ]
        return digest_of([identity.record() for identity in self.identities], rows, *editions)
