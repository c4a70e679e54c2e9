"""Every setting of one model's run. Each nested record is a table of the TOML file."""

import hashlib
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from reelcap.data.settings import DataSettings
from reelcap.extractors.registry import SPECS
from reelcap.models.configs import MANY, InputConfig, within
from reelcap.models.registry import BUILT_IN, CAPTIONERS
from reelcap.pipeline.settings.backends import BACKENDS
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.rules import Rule, setting

MOST_WORDS = 500
MOST_BEAMS = 100
_ONLY_FOR_THIS_RUN = Rule.SHARED | Rule.NOT_INHERITED
_HOW_IT_IS_USED = Rule.AFTER_TRAINING | Rule.NOT_METHOD


@dataclass(frozen=True, kw_only=True)
class WordSettings:
    tokenizer: Literal["written", "papers"] = setting("written", rules=Rule.ADDED, version_1="papers")
    """`written` keeps case and punctuation, and splits unspaced scripts. `papers` has lower-case words alone."""
    min_count: int = within(1, 1, MANY)
    """Rarer words of the training split become one unknown word, which is never written."""
    max_words: int | Literal["auto"] = setting("auto", 1, MOST_WORDS, rules=Rule.AFTER_TRAINING, version_1=20)
    """Training captions are cut here, and no caption is written longer. `auto` follows the longest of them."""
    vectors: str = setting("", rules=Rule.PATH | Rule.NAMES_WEIGHTS)
    """The words' first embeddings: `word2vec`, `glove` or a file. Empty for random ones."""
    category_vectors: str = setting("", rules=Rule.PATH | Rule.NAMES_WEIGHTS)
    """Word vectors for the categories, which then stay fixed. Empty to learn them."""


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    epochs: int = within(30, 0, MANY)
    """How many epochs the first phase has. In fine-tuning, 0 leaves it out, so that step 2 runs alone."""
    batch_size: int = within(64, 1, 100_000)
    """Captions in one update of the weights."""
    captions_per_video: int = within(1, 1, 10_000)
    """1 draws pairs independently, as the papers do. More shares one encoding of a video among that many."""
    epoch: Literal["pairs", "videos"] = "pairs"
    """Whether an epoch shows every caption once, or every video once."""
    max_steps: int = setting(0, 0, MANY, rules=Rule.SATURATES)
    """End an epoch after this many updates; 0 for no limit."""
    learning_rate: float = within(1e-4, 0, 10)
    """AdamW's learning rate."""
    schedule: Literal["constant", "plateau", "cosine"] = "constant"
    """How the rate changes. `plateau` drops it once, when validation CIDEr stops rising."""
    plateau_epochs: int = within(10, 1, MANY)
    """The epochs without a better validation CIDEr after which `plateau` drops the rate."""
    plateau_learning_rate: float = within(2e-5, 0, 10)
    """The rate to which `plateau` drops."""
    warmup_steps: int = within(0, 0, MANY)
    """The rate rises from zero over this many updates."""
    weight_decay: float = within(0.0, 0, 100)
    """AdamW's weight decay."""
    clip_norm: float = setting(0.0, 0, MANY, rules=Rule.SATURATES)
    """The gradient is scaled down to at most this length; 0 leaves it."""
    label_smoothing: float = within(0.0, 0, 0.99)
    """The share of each target that is spread over all words."""
    patience: int = setting(0, 0, MANY, rules=Rule.SATURATES)
    """Stop after this many epochs without a better validation CIDEr; 0 never stops early."""
    keep_epoch: Literal["best", "last"] = setting("best", rules=Rule.ADDED)
    """Whose weights step 1 ends with. On few validation videos, the best epoch may be only the luckiest."""
    precision: Literal["auto", "fast", "fp32", "bf16"] = setting("auto", rules=Rule.NOT_METHOD)
    """`auto` is bf16 on a GPU that has it, else fp32. `fast` also takes bf16 on a CPU that has it."""
    rescale_streams: bool = setting(True, rules=Rule.ADDED)
    """Without `inputs.standardise`, bring the streams to one size if one is ten times as large as another."""
    keep_captions: bool = setting(False, rules=Rule.NOT_METHOD)
    """Save the phrases that similar training videos share. Unless it is set, it is on if `search.neighbours` is."""
    start_from: str = setting("", rules=Rule.PATH)
    """An earlier run's folder, to fine-tune its model."""

    def __post_init__(self) -> None:
        if not (self.epochs or self.start_from):
            raise ValueError("epochs must be 1 or more, unless --from names a model to go on from")


@dataclass(frozen=True, kw_only=True)
class Step2Settings:
    """The second phase of training, Xiao and Shi's "checking for gaps". Batches are drawn as in the first."""

    epochs: int = within(0, 0, MANY)
    """How many epochs it has; 0 leaves step 2 out."""
    learning_rate: float = within(1e-5, 0, 10)
    """The learning rate, which stays constant in this phase."""
    threshold: float = within(1.9, 0, MANY)
    """A video is trained on only while its greedy caption's BLEU-4 + ROUGE-L is below this."""
    cross_entropy_weight: float = within(0.3, 0, 1)
    """Lambda of the paper's eq. 18: the share of cross-entropy in the loss."""
    reward: Literal["bleu+rouge", "cider"] = "bleu+rouge"
    """What a caption is rewarded for."""
    keep: Literal["better", "own"] = setting("better", rules=Rule.ADDED | Rule.NOT_METHOD)
    """`better` goes back to step 1's weights unless step 2's validate higher. A sweep's rows keep step 2's `own`."""


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    beam: int = within(5, 1, MOST_BEAMS)
    """How many captions the search keeps; 1 is greedy."""
    length_penalty: float = within(0.0, 0, 20)
    """Captions are ranked by their log-probability over their length to this power."""
    no_repeat: int = setting(0, 0, MOST_WORDS, rules=Rule.SATURATES)
    """No run of this many words comes twice in a caption; 0 allows any."""
    whole_endings: bool = False
    """Never end on a word that hardly ever ends a training caption."""
    neighbours: int = within(0, 0, 1000)
    """Choose the beam's caption that best fits those of this many similar training videos; 0 takes the likeliest."""


@dataclass(frozen=True, kw_only=True)
class ScoreSettings:
    meteor: bool = True
    """METEOR needs Java, and takes some seconds to load. The other scores are the same without it."""


@dataclass(frozen=True, kw_only=True)
class SceneSettings:
    """How `caption --scenes` divides a video."""

    min_seconds: float = within(1.5, 0, 3600)
    """A shorter shot joins the neighbour from which it differs less."""
    max_seconds: float = within(30.0, 1, 86_400)
    """A longer shot is divided into equal parts."""
    threshold: float = within(3.0, 1, 255)
    """At a hard cut, the picture changes this many times as much as around it. Lower finds more hard cuts."""

    def __post_init__(self) -> None:
        if self.max_seconds < 2 * self.min_seconds:
            raise ValueError("max_seconds must be at least twice scenes.min_seconds")


@dataclass(frozen=True, kw_only=True)
class SpeechSettings:
    """How `caption --speech` transcribes."""

    checkpoint: str = "openai/whisper-small"
    """A Whisper model on the Hugging Face hub, as NAME or NAME@REVISION, or a folder of one."""
    language: str = ""
    """A code such as `de`, if it is not to be found out for each utterance."""
    in_prompt: bool | Literal["auto"] = "auto"
    """Give a clip's words to the model that captions it. `auto` does so unless it is of the default model's family."""


@dataclass(frozen=True, kw_only=True)
class MachineSettings:
    """How training and search use the machine. None of these is part of a cache key."""

    device: str = setting("auto", rules=_ONLY_FOR_THIS_RUN)
    """For training and search: `auto`, `cpu`, `cuda`, `cuda:N`, or `mps`, which is untried and only taken by name."""
    resident_gigabytes: float | Literal["auto"] = within("auto", 0, MANY)
    """The most features to keep on the GPU or in host memory, if there is room; the rest are read for each batch."""
    checkpoint_seconds: float = within(60.0, 0, MANY)
    """How often training saves its state, in the background. 0 saves every update, and waits for each write."""
    cuda_graphs: bool = True
    """On a GPU, launch each update of step 1 as one CUDA graph, if the captioner allows it and a check agrees."""
    ray_address: str = setting("", rules=_ONLY_FOR_THIS_RUN)
    """Run extraction and training on this Ray cluster (`auto` for one that this machine is part of)."""
    jobs: int = setting(0, 0, 256, rules=_ONLY_FOR_THIS_RUN)
    """Tasks at once on this machine; 0 is one for each GPU, or one without any."""


@dataclass(frozen=True)
class Plugin:
    """A user's file of captioners, extractors and back ends, as it was when it was read."""

    path: Path
    code: bytes = field(repr=False)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.code).hexdigest()[:16]


def table_records() -> dict[str, type]:
    """The settings record of each captioner, and of each extractor and back end that has one."""
    specs = CAPTIONERS | SPECS | BACKENDS
    return {name: spec.settings for name, spec in specs.items() if spec.settings}


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: str = setting(BUILT_IN[0].name, rules=Rule.NAMES_WEIGHTS)
    """The captioner: a built-in one or a plug-in's."""
    steps: int = within(80, 1, 1000)
    """How many feature vectors each stream has for a video."""
    seed: int = setting(0, 0, 2**31, rules=Rule.NOT_METHOD)
    """The seed of the first weights, dropout and the order of batches."""
    limit: int = setting(0, 0, MANY, rules=_ONLY_FOR_THIS_RUN | _HOW_IT_IS_USED | Rule.SATURATES)
    """Use about this many videos, for a pilot run; 0 uses all."""
    streams: dict[str, str] = setting(dict, rules=Rule.NAMES_WEIGHTS)
    """An extractor or an import, under a role of your choosing. An empty name drops the stream."""
    whole_frame: bool = setting(False, rules=Rule.ADDED)
    """Squeeze the whole frame into an image network of timm or the hub, in place of its publisher's centre crop."""
    data: DataSettings = setting(DataSettings, rules=_ONLY_FOR_THIS_RUN | _HOW_IT_IS_USED | Rule.ADDED)
    extract: ExtractSettings = setting(ExtractSettings, rules=_HOW_IT_IS_USED | Rule.SATURATES)
    inputs: InputConfig = field(default_factory=InputConfig)
    words: WordSettings = field(default_factory=WordSettings)
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The captioners' and plug-in extractors' own settings, by name. Plain values, so that they unpickle anywhere."""
    train: TrainSettings = field(default_factory=TrainSettings)
    step2: Step2Settings = field(default_factory=Step2Settings)
    search: SearchSettings = setting(SearchSettings, rules=Rule.AFTER_TRAINING)
    score: ScoreSettings = setting(ScoreSettings, rules=_HOW_IT_IS_USED | Rule.SHARED | Rule.SAME_RUN)
    scenes: SceneSettings = setting(SceneSettings, rules=_HOW_IT_IS_USED | Rule.SAME_RUN)
    speech: SpeechSettings = setting(SpeechSettings, rules=_HOW_IT_IS_USED | Rule.SAME_RUN | Rule.NOT_INHERITED)
    machine: MachineSettings = setting(MachineSettings, rules=_HOW_IT_IS_USED | Rule.SAME_RUN | Rule.SATURATES)
    plugins: tuple[Plugin, ...] = ()
    """The plug-ins that provide the model and its streams. No file can set this, so no file can make code run."""

    def __post_init__(self) -> None:
        if self.search.neighbours and not self.train.keep_captions:
            raise ValueError("search.neighbours needs a model trained with train.keep_captions = true")

    def table(self, name: str) -> Any:
        """The settings of the captioner, extractor or back end of this name, as its record; None if it has none."""
        record = table_records().get(name)
        return record(**self.tables.get(name, {})) if record else None

    def as_tables(self) -> dict[str, Any]:
        """All the settings as nested dictionaries, as the TOML file has them."""
        tables: dict[str, Any] = {}
        for name, value in asdict(self).items():
            if name == "tables":
                tables |= value
            elif name != "plugins":
                tables[name] = value
        del tables["extract"]["revisions"]
        return tables

    def effective(self) -> "Settings":
        """A copy for comparing runs: all that has no effect is left out or at its default, and roles are numbered."""
        return replace(
            self,
            streams={str(place): name for place, name in enumerate(self.extractors)},
            tables={name: table for name, table in self.tables.items() if name in (self.model, *self.extractors)},
            step2=self.step2 if self.step2.epochs else Step2Settings(),
        )

    @property
    def model_config(self) -> Any:
        """The record of the captioner's own settings."""
        return self.table(self.model)

    @property
    def extractors(self) -> list[str]:
        """The names of the streams' extractors, in order."""
        return [name for name in self.streams.values() if name]
