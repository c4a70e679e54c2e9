"""The cached stages. Each `*_stage` says what a stage reads; the function of its name runs it unless that is done.

The work is imported only when it is needed, so a run that finds everything cached never loads torch.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from reelcap.data.atomic import write_json
from reelcap.data.changes import Watch
from reelcap.data.digests import file_digests
from reelcap.data.paths import listed
from reelcap.data.text.language import is_english
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.metrics.java import java_available
from reelcap.pipeline.model_folder.card import WEIGHTS, model_folder
from reelcap.pipeline.model_folder.fine_tuning import ignores_features
from reelcap.pipeline.model_folder.identity import captioner_files, captioner_identity, model_as_output
from reelcap.pipeline.progress import OnUpdate, Update, unshown, unwatched
from reelcap.pipeline.settings.keys import keyed
from reelcap.pipeline.settings.plugins import require_installed
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.folders import BASELINES, CAPTIONS, COPIES, SCORES, SEAL
from reelcap.pipeline.storage.sealed import Output, Seal, Stage, digest_of, read
from reelcap.pipeline.training.scales import stream_scales
from reelcap.pipeline.weights.word_vectors import SOURCES


def train_stage(settings: Settings, corpus: Corpus, cache: Path) -> Stage:
    """The stage of training's first phase.

    Version 1 made the same updates, and so does a run that differs only in `train.keep_captions`. Those are `earlier`.
    """
    code = captioner_identity(settings, cache)  # first, since it installs the plug-ins
    clips = corpus.digests["train"], corpus.digests["val"]
    network = (
        settings.model,
        keyed(settings.model_config, settings.model),
        keyed(settings.inputs, "inputs"),
        settings.seed,
    )
    words = _words_key(settings, cache)
    schedule = _schedule_key(settings, cache)
    scales = {} if settings.train.start_from else stream_scales(settings, corpus, cache)

    def stage(version: int, keep_captions: bool) -> Stage:
        train = schedule | {"keep_captions": keep_captions}
        return Stage.of("train", version, cache, clips, network, words, train, *code, *scales.items())

    keep = settings.train.keep_captions
    return replace(stage(2, keep), earlier=(stage(2, not keep), stage(1, keep), stage(1, not keep)))


def _words_key(settings: Settings, cache: Path) -> dict[str, object]:
    """The `words` table for a key, with the digest of a user's file of vectors in place of its path."""
    words = keyed(settings.words, "words")
    for name in ("vectors", "category_vectors"):
        if words[name] and words[name] not in SOURCES:
            words[name] = list(file_digests([Path(words[name])], cache).values())
    return words


def _schedule_key(settings: Settings, cache: Path) -> dict[str, object]:
    """The `train` table for a key, with the digest of the model to be fine-tuned in place of its path."""
    schedule = keyed(settings.train, "train")
    schedule.pop("rescale_streams", None)  # the key has the scales that it led to
    if settings.train.start_from:
        schedule["start_from"] = model_as_output(Path(settings.train.start_from), cache).digest
        if ignores_features(model_folder(Path(settings.train.start_from))):
            schedule["learns_ignored_features"] = True  # which releases did not, so their results do not serve
    return schedule


def train(settings: Settings, corpus: Corpus, cache: Path, on_update: OnUpdate = unwatched) -> Output:
    """The model of the first phase, trained now unless the cache has it."""

    def work(folder: Path) -> None:
        from reelcap.pipeline.training.phases import Training

        Training(settings, corpus, cache, folder, on_update, watch.require_unchanged, stage.earlier).first_phase()
        require_installed(settings.plugins)

    watch = Watch(_training_files(settings, cache))
    stage = train_stage(settings, corpus, cache)
    return stage.run(work)


def _training_files(settings: Settings, cache: Path) -> list[Path]:
    """The user's word vectors, the model to be fine-tuned and the pretrained files, which training reads."""
    names = (settings.words.vectors, settings.words.category_vectors)
    own_vectors = [Path(name) for name in names if name and name not in SOURCES]
    start = model_folder(Path(settings.train.start_from)) if settings.train.start_from else None
    return own_vectors + captioner_files(start, settings, cache)


def step2_stage(settings: Settings, corpus: Corpus, model: Output, cache: Path) -> Stage:
    """The stage of training's second phase, after the first phase's output `model`.

    Its `earlier` stages make the same updates: with the other `step2.keep`, after another first phase that gave the
    same weights, or in an earlier version.
    """
    first = train_stage(settings, corpus, cache)
    (first_weights,) = file_digests([model.folder / WEIGHTS], cache).values()
    first_phases = [(first, model.digest)]
    for twin in first.earlier:
        if seal := _seal_with_weights(twin, first_weights):
            first_phases.append((twin, seal.digest))
    updates = keyed(settings.step2, "step2")
    updates.pop("keep", None)  # which only chooses the weights afterwards
    keep = settings.step2.keep
    other_keep = "own" if keep == "better" else "better"

    current = []
    of_earlier_versions = []
    for phase, digest in first_phases:
        reads = phase.folder.name, digest, updates
        current += [Stage.of("step2", 3, cache, *reads, keep), Stage.of("step2", 3, cache, *reads, other_keep)]
        # Versions 1 and 2 went with the same version of the first phase. If one went back, its own weights are lost.
        old = Stage.of("step2", phase.version, cache, *reads)
        if not _seal_with_weights(old, first_weights):
            of_earlier_versions.append(old)
    stage, *twins = current
    return replace(stage, earlier=(*twins, *of_earlier_versions))


def _seal_with_weights(stage: Stage, weights_digest: str) -> Seal | None:
    """The stage's seal, if it has finished with these very weights."""
    seal = stage.seal()
    return seal if seal and seal.files.get(WEIGHTS) == weights_digest else None


def step2(settings: Settings, corpus: Corpus, model: Output, cache: Path, on_update: OnUpdate = unwatched) -> Output:
    """The model of the second phase, trained now from the first's `model` unless the cache has it."""

    def work(folder: Path) -> None:
        from reelcap.pipeline.training.phases import Training

        training = Training(settings, corpus, cache, folder, on_update, watch.require_unchanged, stage.earlier)
        with model.reading():
            training.second_phase(model.folder)
        require_installed(settings.plugins)

    watch = Watch(captioner_files(None, settings, cache))
    stage = step2_stage(settings, corpus, model, cache)
    return stage.run(work)


def predict_stage(settings: Settings, corpus: Corpus, model: Output, splits: Sequence[str], cache: Path) -> Stage:
    """The stage that captions these splits with `model`."""
    clips = {split: corpus.digests[split] for split in listed(splits)}
    return Stage.of(
        "predict",
        1,
        cache,
        model.digest,
        clips,
        keyed(settings.search, "search"),
        settings.words.max_words,
        *captioner_identity(settings, cache),
    )


def predict(
    settings: Settings, corpus: Corpus, model: Output, splits: Sequence[str], cache: Path, update: Update = unshown
) -> Output:
    """The model's captions of these splits, made now unless the cache has them."""

    def work(folder: Path) -> None:
        from reelcap.pipeline.evaluation.predict import predict_splits

        with model.reading():
            predict_splits(settings, corpus, model.folder, splits, cache, folder, update)
        require_installed(settings.plugins)
        watch.require_unchanged()

    watch = Watch(captioner_files(None, settings, cache))
    return predict_stage(settings, corpus, model, splits, cache).run(work)


def score_stage(corpus: Corpus, predictions: Output, cache: Path, meteor: bool = True) -> Stage:
    """The stage that scores one model's predictions. Their own key already covers the references."""
    reads = predictions.folder.name, predictions.digest, corpus.digests["train"], corpus.language, java_available()
    return Stage.of("score", 4, cache, *reads, digest_of(corpus.earlier_training), *_meteor_key(meteor))


def score(corpus: Corpus, predictions: Output, cache: Path, update: Update = unshown, meteor: bool = True) -> Output:
    """The scores of each split, with the baselines' and those without copies, made now unless the cache has them."""

    def work(folder: Path) -> None:
        from reelcap.pipeline.evaluation.baselines import measure_baselines
        from reelcap.pipeline.features.copies import find_copies

        captions = read(predictions, CAPTIONS)
        splits = list(captions)
        copies = find_copies(corpus, splits, cache)
        for split, copied in copies.items():  # scored together with the splits, so that METEOR starts once
            others = {clip: entry for clip, entry in captions[split].items() if clip not in copied}
            captions[f"{split} without copies"] = others
        scores = _scores(corpus, captions, meteor, update)
        copies_record = {}
        for split, copied in copies.items():
            without_copies = scores.pop(f"{split} without copies", {"values": {}})
            copies_record[split] = {"clips": copied, "scores": without_copies["values"]}
        write_json(folder / SCORES, scores)
        write_json(folder / COPIES, copies_record)
        write_json(folder / BASELINES, asdict(measure_baselines(corpus, splits, cache)))

    scored = score_stage(corpus, predictions, cache, meteor).run(work)
    if meteor:
        _unseal_if_meteor_failed(scored)
    return scored


def score_trials_stage(corpus: Corpus, predictions: Sequence[Output], cache: Path, meteor: bool = True) -> Stage:
    """The stage that scores the predictions of all of a sweep's trials."""
    trials = [(trial.folder.name, trial.digest) for trial in predictions]
    reads = trials, corpus.digests["train"], corpus.language, java_available()
    # Only where a row's model had learnt from scored clips may the trials have captioned more than is scored.
    cut_splits = [corpus.digests[split] for split, counts in corpus.counts.items() if counts.trained_on]
    return Stage.of("score-trials", 3, cache, *reads, *cut_splits, *_meteor_key(meteor))


def score_trials(
    corpus: Corpus, predictions: Sequence[Output], cache: Path, update: Update = unshown, meteor: bool = True
) -> Output:
    """The scores of trials that each predicted one split, by their position, made now unless the cache has them."""

    def work(folder: Path) -> None:
        from reelcap.pipeline.features.copies import find_copies

        trials = (entries for trial in predictions for entries in read(trial, CAPTIONS).values())
        by_position = {str(position): entries for position, entries in enumerate(trials)}
        write_json(folder / SCORES, _scores(corpus, by_position, meteor, update))
        write_json(folder / COPIES, find_copies(corpus, list(read(predictions[0], CAPTIONS)), cache))

    scored = score_trials_stage(corpus, predictions, cache, meteor).run(work)
    if meteor:
        _unseal_if_meteor_failed(scored)
    return scored


def _meteor_key(meteor: bool) -> list[str]:
    """What `score.meteor` adds to a key. With METEOR that is nothing, as in the keys from before there was a choice."""
    return [] if meteor else ["no METEOR"]


def _unseal_if_meteor_failed(scored: Output) -> None:
    """Remove the seal of scores whose METEOR crashed. They serve this run, and the next one tries again."""
    splits = read(scored, SCORES).values()
    if any(is_english(split["language"]) and "METEOR" not in split["values"] for split in splits) and java_available():
        (scored.folder / SEAL).unlink(missing_ok=True)


def _scores(corpus: Corpus, captions: dict[str, dict[str, dict]], meteor: bool, update: Update) -> dict[str, dict]:
    """The `Scores`, as JSON, of each named set of the predict stage's entries. Only clips with references count."""
    from reelcap.pipeline.metrics.scoring import score_splits

    references = {clip.id: clip.captions for clips in corpus.clips.values() for clip in clips if clip.captions}
    sets = {}
    for name, entries in captions.items():
        if predictions := {clip: entry["caption"] for clip, entry in entries.items() if clip in references}:
            sets[name] = predictions, references
    if not sets:
        return {}
    scores = score_splits(sets, meteor, language=corpus.language, update=update)
    return {name: asdict(result) for name, result in scores.items()}
