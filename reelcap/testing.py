"""A tiny dataset, and each task's inputs on it, for your own tests. docs/guides/testing.md is the manual."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from reelcap.data.datasets.dataset import Dataset
from reelcap.data.paths import local
from reelcap.flows import tasks
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.identity import Stream, streams_of
from reelcap.pipeline.features.plan import Plan
from reelcap.pipeline.features.stored import Manifest
from reelcap.pipeline.settings.loading import load_settings
from reelcap.pipeline.storage.sealed import Output
from reelcap.pipeline.tools.demo_clips import render_tiny

__all__ = ["TinyDataset", "TinyRun", "tiny_dataset"]


@dataclass(frozen=True)
class TinyDataset:
    """A folder of videos, and their caption file."""

    videos: Path
    captions: Path


def tiny_dataset(folder: str | Path) -> TinyDataset:
    """Render 40 clips with sound into `folder`/tiny-dataset: 24 to train on, 8 to validate on and 8 to test on."""
    return TinyDataset(*render_tiny(Path(local(folder, "folder")).expanduser().absolute() / "tiny-dataset"))


class TinyRun:
    """The arguments for any task, on the tiny dataset. Earlier tasks run, without a server, when they are needed."""

    def __init__(self, folder: str | Path, overrides: str | Sequence[str] = (), preset: str | Path = "tiny") -> None:
        self.settings = load_settings(preset, overrides)
        self.streams: list[Stream] = streams_of(self.settings)
        self.data = tiny_dataset(folder)
        folder = self.data.captions.parents[1]  # now absolute
        self.cache = folder / "tiny-cache"
        self.out = folder / "tiny-run"

    @cached_property
    def dataset(self) -> Dataset:
        limit = self.settings.limit
        return tasks.check_dataset.fn(
            self.data.captions, self.data.videos, self.cache, limit, settings=self.settings.data
        )

    @cached_property
    def plan(self) -> Plan:
        return tasks.plan.fn(self.dataset, self.streams, self.settings.extract, self.cache)

    @cached_property
    def manifests(self) -> list[Manifest]:
        for group in self.plan.groups:
            tasks.extract.fn(group, self.settings.extract, self.cache)
        return [tasks.features.fn(self.plan, stream, self.cache) for stream in self.streams]

    @cached_property
    def corpus(self) -> Corpus:
        return tasks.join.fn(self.dataset, self.manifests, {}, self.settings.extract.max_failed)

    @cached_property
    def model(self) -> Output:
        """The model after step 1, which is what `tasks.step2` takes."""
        return tasks.train.fn(self.settings, self.corpus, self.cache)

    @cached_property
    def predictions(self) -> Output:
        return tasks.predict.fn(self.settings, self.corpus, self.model, ["val", "test"], self.cache)

    @cached_property
    def scores(self) -> Output:
        return tasks.score.fn(self.corpus, self.predictions, self.cache, self.settings.score.meteor)
