import pytest

from reelcap.data.errors import InputError
from reelcap.pipeline.settings.loading import PRESETS, load_recipe, load_settings, names_in, to_toml


@pytest.mark.parametrize("preset", names_in(PRESETS))
def test_the_resolved_file_gives_the_same_settings(preset, tmp_path):
    recipe = load_recipe(preset, ["extract.weights.inception_v3.tf_in1k=/some/file.pth"])
    (tmp_path / "config.toml").write_text(to_toml(recipe))
    assert load_recipe(tmp_path / "config.toml") == recipe
    assert all(s.extract.weights == {"inception_v3.tf_in1k": "/some/file.pth"} for s in recipe.values())


@pytest.mark.parametrize("dataset", ["msvd", "msrvtt"])
def test_the_paper_presets_hold_the_papers_settings(dataset):
    s, t, msrvtt = load_settings(f"sbat-{dataset}"), load_settings(f"tdam-{dataset}"), dataset == "msrvtt"
    assert (s.steps, s.extractors) == (80, ["inception_resnet_v2.tf_in1k", "i3d-inception"])
    assert (
        s.table("sbat").width,
        s.table("sbat").heads,
        s.table("sbat").encoder_blocks,
        s.table("sbat").decoder_blocks,
        s.table("sbat").alpha,
    ) == (
        512,
        8,
        4,
        4,
        0.8,
    )
    assert (s.train.learning_rate, s.train.plateau_epochs, s.train.plateau_learning_rate) == (1e-4, 10, 2e-5)
    assert (s.train.schedule, s.train.batch_size, s.words.vectors, s.table("sbat").word_width) == (
        "plateau",
        32,
        "word2vec",
        300,
    )
    assert (s.inputs.category, s.words.category_vectors) == (msrvtt, "glove" * msrvtt)
    assert (t.steps, t.extractors) == (60, ["inception_v3.tf_in1k", "c3d", *["vggish"] * msrvtt])
    assert (t.table("tdam").width, t.table("tdam").word_width, t.table("tdam").dropout, t.words.max_words) == (
        512,
        512,
        0.5,
        20,
    )
    assert (t.train.learning_rate, t.train.batch_size) == (1e-5, 64)
    assert (t.step2.threshold, t.step2.cross_entropy_weight, t.step2.reward) == (1.9, 0.3, "bleu+rouge")
    for one in (s, t):
        assert (one.train.captions_per_video, one.train.epoch, one.words.min_count, one.search.beam) == (
            1,
            "pairs",
            1,
            5,
        )
        assert one.words.tokenizer == "papers"
        assert not (one.train.label_smoothing or one.train.weight_decay or one.inputs.standardise)


def test_an_override_reaches_every_model_or_the_one_named():
    recipe = load_recipe("both", ["train.epochs = 3", "models.tdam.steps=7", "streams.motion=", "sbat.local=False"])
    assert [(s.train.epochs, s.steps, s.table("sbat").local) for s in recipe.values()] == [
        (3, 80, False),
        (3, 7, False),
    ]
    assert recipe["tdam"].extractors == ["inception_resnet_v2.tf_in1k", "vggish"]


def test_a_file_from_windows_builds_on_a_preset_with_paths_beside_it(tmp_path):
    (tmp_path / "vectors.txt").touch()
    text = 'base = "both"\r\nwords.vectors = "vectors.txt"\r\n[models.sbat]\r\ntrain.learning_rate = 1\r\n'
    (tmp_path / "mine.toml").write_bytes(text.encode("utf-8-sig"))
    recipe = load_recipe(tmp_path / "mine.toml")
    assert [s.train.learning_rate for s in recipe.values()] == [1.0, 5e-4]
    assert recipe["tdam"].words.vectors == str(tmp_path / "vectors.txt")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.learning_rte=1", r"Did you mean train\.learning_rate\?"),
        ("beam=3", r"Did you mean search\.beam\?"),
        ("steps=0", "steps must be from 1 to 1000, not 0"),
        ("steps=2.5", "steps must be a whole number"),
        ("train.learning_rate=nan", "must be from 0 to 10"),
        ("sbat.n=many", "a whole number or 'auto'"),
        ("model=lstm", "'sbat' or 'tdam'"),
        ("sbat.heads=7", "multiple of heads"),
        ("steps", "KEY=VALUE"),
        ("models.x.steps=3", "no model called 'x'"),
    ],
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("laptop-sbat", [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 3", "version 3"),
        ("steps = ", "not TOML"),
        ("steps = 3", "no streams"),
        ('base = "x.toml"', "its own base"),
    ],
)
def test_a_bad_file_is_named(text, message, tmp_path):
    (tmp_path / "x.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "x.toml")


def test_a_misspelt_preset_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean laptop-sbat"):
        load_recipe("laptop_sbat")


def test_the_models_of_one_run_cannot_differ_in_what_they_share():
    with pytest.raises(InputError, match="'sbat' and 'tdam' differ in limit"):
        load_recipe("both", ["models.tdam.limit=40"])
    assert load_recipe("both", ["models.tdam.extract.weights.c3d=mine.pth"])["sbat"].extract.weights == {}


def test_a_file_of_version_1_keeps_the_papers_tokenizer_and_its_limit(tmp_path):
    for version, expected in {
        "version = 1": ("papers", 20),
        "version = 2": ("written", "auto"),
        "": ("written", "auto"),
    }.items():
        (tmp_path / "old.toml").write_text(f'{version}\nbase = "laptop-sbat"')
        (tmp_path / "new.toml").write_text('base = "old.toml"')
        words = load_settings(tmp_path / "new.toml").words
        assert (words.tokenizer, words.max_words) == expected
