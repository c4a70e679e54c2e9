"""Every setting of one model's run. Each nested record is a table of the TOML file."""

import hashlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from extractors.registry import SPECS
from models.configs import InputConfig, within
from models.registry import BUILT_IN, CAPTIONERS
from pipeline.settings.extract import ExtractSettings


@dataclass(frozen=True, kw_only=True)
class WordSettings:
    min_count: int = within(1, 1)
    """Rarer words of the training split become one unknown word, which is never written."""
    max_words: int = within(20, 1, 500)
    """Training captions are cut here, and no caption is written longer."""
    vectors: str = ""
    """The words' first embeddings: `word2vec`, `glove` or a file. Empty for random ones."""
    category_vectors: str = ""
    """The same for categories, whose vectors then stay fixed. Empty to learn them."""


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    epochs: int = within(30, 1)
    batch_size: int = within(64, 1)
    """Captions in one update of the weights."""
    captions_per_video: int = within(1, 1)
    """1 draws pairs independently, as the papers do. More shares one encoding of a video among that many."""
    epoch: Literal["pairs", "videos"] = "pairs"
    """Whether an epoch shows every caption once, or every video once."""
    max_steps: int = within(0, 0)
    """End an epoch after this many updates; 0 for no limit."""
    learning_rate: float = within(1e-4, 0)
    schedule: Literal["constant", "plateau", "cosine"] = "constant"
    plateau_epochs: int = within(10, 1)
    plateau_learning_rate: float = within(2e-5, 0)
    warmup_steps: int = within(0, 0)
    weight_decay: float = within(0.0, 0)
    clip_norm: float = within(0.0, 0)
    label_smoothing: float = within(0.0, 0, 0.99)
    patience: int = within(0, 0)
    """Stop after this many epochs without a better validation CIDEr; 0 never stops early."""
    precision: Literal["auto", "fast", "fp32", "bf16"] = "auto"
    """`auto` is bf16 on a GPU that has it, else fp32. `fast` also takes bf16 on a CPU that has it."""
    keep_captions: bool = False
    """Save the training captions with the model, which `search.neighbours` needs."""
    start_from: str = ""
    """An earlier run's folder, to fine-tune its model."""


@dataclass(frozen=True, kw_only=True)
class Step2Settings:
    """The second phase of training, Xiao and Shi's "checking for gaps". Batches are drawn as in the first."""

    epochs: int = within(0, 0)
    """0 leaves step 2 out."""
    learning_rate: float = within(1e-5, 0)
    threshold: float = within(1.9, 0)
    """A video is trained on only while its greedy caption's BLEU-4 + ROUGE-L is below this."""
    cross_entropy_weight: float = within(0.3, 0, 1)
    """Lambda of eq. 18."""
    reward: Literal["bleu+rouge", "cider"] = "bleu+rouge"


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    beam: int = within(5, 1, 100)
    length_penalty: float = within(0.0, 0)
    no_repeat: int = within(0, 0)
    """No run of this many words comes twice in a caption; 0 allows any."""
    whole_endings: bool = False
    """Never end on a word that hardly ever ends a training caption."""
    neighbours: int = within(0, 0, 1000)
    """Choose the beam's caption that best fits those of this many similar training videos; 0 takes the likeliest."""


@dataclass(frozen=True, kw_only=True)
class MachineSettings:
    """How training and search use the machine. None of these is part of a cache key."""

    device: str = "auto"
    resident_gigabytes: float | Literal["auto"] = within("auto", 0)
    """The most features to keep on the GPU or in host memory, if there is room; the rest are read for each batch."""
    checkpoint_seconds: float = within(60.0, 0)
    ray_address: str = ""
    """Run extraction and training on this Ray cluster (`auto` for one that this machine is part of)."""
    jobs: int = within(0, 0)
    """Tasks at once on this machine; 0 is one for each GPU, or one without any."""


@dataclass(frozen=True)
class Plugin:
    """A user's file of captioners and extractors, as it was when it was read."""

    path: Path
    code: bytes = field(repr=False)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.code).hexdigest()[:16]


def table_records() -> dict[str, type]:
    """The settings record of each captioner, and of each extractor that has one."""
    extractors = {name: spec.settings for name, spec in SPECS.items() if spec.settings}
    return {name: spec.settings for name, spec in CAPTIONERS.items()} | extractors


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: str = BUILT_IN[0].name
    steps: int = within(80, 1, 1000)
    seed: int = within(0, 0, 2**31)
    limit: int = within(0, 0)
    """Use about this many videos, for a pilot run; 0 uses all."""
    streams: dict[str, str] = field(default_factory=dict)
    """A role of your choosing -> an extractor. An empty name drops the stream."""
    extract: ExtractSettings = field(default_factory=ExtractSettings)
    inputs: InputConfig = field(default_factory=InputConfig)
    words: WordSettings = field(default_factory=WordSettings)
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The captioners' and plug-in extractors' own settings, by name. Plain values, so that they unpickle anywhere."""
    train: TrainSettings = field(default_factory=TrainSettings)
    step2: Step2Settings = field(default_factory=Step2Settings)
    search: SearchSettings = field(default_factory=SearchSettings)
    machine: MachineSettings = field(default_factory=MachineSettings)
    plugins: tuple[Plugin, ...] = ()
    """Those that provide the model and its streams. No file can set this, so that no file can make code run."""

    def __post_init__(self) -> None:
        if self.search.neighbours and not self.train.keep_captions:
            raise ValueError("search.neighbours needs a model trained with train.keep_captions = true")

    def __getattr__(self, name: str) -> Any:
        """A captioner's table reads as an attribute, like the others."""
        if name not in CAPTIONERS:
            raise AttributeError(name)
        return self.table(name)

    def table(self, name: str) -> Any:
        """A captioner's or an extractor's own settings, as its record; None if it has none."""
        record = table_records().get(name)
        return record and record(**self.tables.get(name, {}))

    def as_tables(self) -> dict[str, Any]:
        """As the TOML file has them."""
        tables: dict[str, Any] = {}
        for name, value in asdict(self).items():
            if name != "plugins":
                tables |= value if name == "tables" else {name: value}
        return tables

    @property
    def model_config(self) -> Any:
        return self.table(self.model)

    @property
    def extractors(self) -> list[str]:
        return [name for name in self.streams.values() if name]
