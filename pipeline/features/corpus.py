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
    """What became of one split's videos that have captions."""

    expected: int
    scored: int
    missing: int
    """Videos with captions and no file."""
    failed: int
    """Videos whose file cannot be read."""
    trained_on: int = 0
    """Videos that the model has learnt from, whether they are scored or not."""

    def to_json(self) -> dict[str, int]:
        """The counts for metrics.json, which has `trained_on` only if there are any."""
        return {name: count for name, count in vars(self).items() if count or name != "trained_on"}


class Corpus:
    """The usable clips of each split, with their captions and the manifests of their features.

    It is a plain class, since Prefect searches every field of a dataclass that a task is given unquoted.
    """

    def __init__(
        self,
        dataset: Dataset,
        manifests: Sequence[Manifest],
        failed: Mapping[str, str],
        max_failed: float = 1.0,
        captioned: Container[str] = (),
    ) -> None:
        """Join a dataset to its streams, and refuse a split of which more than the share `max_failed` failed.

        `failed` gives each unreadable video's reason. A back end that reads frames has no manifests, and the usable
        clips are those that it `captioned`.
        """
        self.manifests = list(manifests)
        self._captioned = captioned
        self.standard = dataset.standard
        self.language = dataset.language
        self.failed = {video: reason for video, reason in failed.items() if not self._is_usable(video)}
        self.clips: dict[str, list[Clip]] = {}
        self.counts: dict[str, Counts] = {}
        for split in SPLITS:
            clips = sorted(dataset.split(split), key=lambda clip: clip.id)
            self.clips[split] = [clip for clip in clips if self._is_usable(clip.id)]
            self._require_few_failures(split, clips, max_failed)
            self.counts[split] = self._count(clips)
        self.notes = self._notes(dataset)
        """What anyone who reads scores on these clips should know."""
        self.earlier_training: dict[str, str] = {}
        """By key, a name for each clip that a model was trained on before, if this cache has its filmstrip."""
        self.digests = {split: self._digest(clips) for split, clips in self.clips.items()}
        """A digest of each split's captions, categories and features. No file's name plays a part."""

    def count_trained(self, split: str, videos: Sequence[str], leave_out: bool) -> None:
        """Record that the model has learnt from these videos of a split. With `leave_out`, drop them from it."""
        dropped = set(videos) if leave_out else set()
        counts = self.counts[split]
        self.counts[split] = replace(counts, scored=counts.scored - len(dropped), trained_on=len(videos))
        self.clips[split] = [clip for clip in self.clips[split] if clip.id not in dropped]
        self.digests[split] = self._digest(self.clips[split])

    @property
    def identities(self) -> list[Identity]:
        return [manifest.identity for manifest in self.manifests]

    @property
    def predicted_splits(self) -> list[str]:
        """Which of val and test have any usable clip."""
        return [split for split in ("val", "test") if self.clips[split]]

    @property
    def scored_splits(self) -> list[str]:
        """Which of val and test have any usable clip with captions."""
        return [split for split in self.predicted_splits if self.counts[split].scored]

    def _is_usable(self, video: str) -> bool:
        """Whether every stream has the video's features or, if there are no streams, it was captioned."""
        if not self.manifests:
            return video in self._captioned
        return all(video in manifest.videos for manifest in self.manifests)

    def _require_few_failures(self, split: str, clips: Sequence[Clip], max_failed: float) -> None:
        """Refuse a split of which more than the share `max_failed`, or every video, could not be read."""
        broken = [clip for clip in clips if clip.id in self.failed]
        tried = len(self.clips[split]) + len(broken)
        if len(broken) > max_failed * tried:
            listed = "".join(f"\n  {clip.path or clip.id}: {self.failed[clip.id]}" for clip in broken[:10])
            raise InputError(
                f"{len(broken)} of {tried} {split} videos failed, more than the "
                f"{max_failed:.0%} that extract.max_failed allows. The others' features are kept.{listed}"
            )
        if broken and not self.clips[split]:
            raise InputError(f"Every {split} video failed, such as {broken[0].id}: {self.failed[broken[0].id]}.")

    def _count(self, clips: Sequence[Clip]) -> Counts:
        """Count the clips with captions by what became of them."""
        expected = [clip.id for clip in clips if clip.captions]
        scored = sum(self._is_usable(video) for video in expected)
        failed = sum(video in self.failed for video in expected)
        return Counts(len(expected), scored, missing=len(expected) - scored - failed, failed=failed)

    def _notes(self, dataset: Dataset) -> list[str]:
        """The dataset's notes, then those on how videos were read, on damage, and on test clips that are lost."""
        on_reading = dict.fromkeys(note for manifest in self.manifests for note in manifest.notes)
        damaged = {clip: count for manifest in self.manifests for clip, count in manifest.damaged_frames.items()}
        lost = [clip.id for clip in dataset.split("test") if not clip.captions and not self._is_usable(clip.id)]
        on_lost = counted_note("Test clips that are missing or failed, and have no prediction", lost)
        return [*dataset.notes, *on_reading, *damage_note(damaged), *on_lost]

    def _digest(self, clips: list[Clip]) -> str:
        """A digest of these clips' captions, categories and features, for the keys of the stages that read them."""
        rows = []
        for clip in clips:
            keys = [manifest.videos[clip.id] for manifest in self.manifests]
            rows.append((clip.id, clip.captions, clip.category, keys))
        editions = []
        for manifest in self.manifests:
            editions += [(clip.id, manifest.editions[clip.id]) for clip in clips if clip.id in manifest.editions]
        return digest_of([identity.record() for identity in self.identities], rows, *editions)
