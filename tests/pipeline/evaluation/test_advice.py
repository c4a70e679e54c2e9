import re

import pytest

from reelcap.pipeline.evaluation.advice import advice
from reelcap.pipeline.evaluation.baselines import Baselines
from reelcap.pipeline.metrics.scoring import Scores
from reelcap.pipeline.settings.loading import load_settings

HEALTHY = [5, 14, 22, 27, 31, 29, 34, 31, 35, 30, 33, 36, 32, 34, 33, 34]


def advised(
    curve=HEALTHY,
    preset="best",
    constant=10,
    nearest=25,
    unknown=0.03,
    still=(),
    videos=600,
    rouge=58,
    clips=80,
    language="en",
):
    settings = load_settings(preset, [f"train.epochs={len(curve)}"])
    epochs = [{"stage": "step 1", "val_cider": score, "loss": 50 - at} for at, score in enumerate(curve)]
    baselines = Baselines({"val": {"constant": {"CIDEr": constant}, "nearest": {"CIDEr": nearest}}}, "a", list(still))
    return advice(
        settings,
        {"epochs": epochs, "unknown_share": unknown},
        Scores({"CIDEr": 40, "ROUGE-L": rouge}, "", [], dict.fromkeys(range(clips)), language),
        baselines,
        videos,
    )


def test_a_healthy_run_gets_no_advice():
    assert advised() == advised([40], "pretrained", videos=50) == []
    assert advised(preset="demo", nearest=41, videos=40, rouge=97) == []
    assert advised(constant=41, clips=1) == advised(videos=120, language="de") == []


@pytest.mark.parametrize(
    ("sign", "expected"),
    [
        ({"constant": 41}, r"one caption for all.*40\.0 against 41\.0.*--set steps=12"),
        ({"nearest": 40}, r"nearest training video.*--set train\.epochs=32"),
        ({"nearest": 45, "preset": "sbat-msvd"}, r"--set search\.neighbours=16"),
        (
            {"curve": [10, 20, 34, 36, 30, 26, 22, 20]},
            r"fell from 35\.0 to 21\.0 after epoch 4.*epochs=4.*dropout=0\.7",
        ),
        ({"curve": [4, 8, 12, 16, 20, 24, 28, 32]}, r"still rising.*from 22\.0 to 30\.0: --set train\.epochs=16"),
        ({"curve": [90] * 8, "nearest": 50}, r"40\.0 with this search.*90\.0.*--set search\.beam=1"),
        ({"unknown": 0.2}, r"20% .* fewer than 3 times.*--set words\.min_count=1"),
        ({"preset": "tdam-msrvtt", "still": ["vggish"]}, r"vggish is the same.*--set streams\.sound=$"),
        ({"videos": 120}, r"120 training clips.*reelcap run pretrained"),
        ({"preset": "laptop-sbat"}, r"resnet18.*reelcap run best"),
    ],
)
def test_each_sign_gives_one_line_whose_settings_exist(sign, expected):
    (line,) = advised(**sign)
    assert re.search(expected, line)
    load_settings(sign.get("preset", "best"), [change.rstrip(".,") for change in re.findall(r"--set (\S+)", line)])
