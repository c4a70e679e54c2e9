"""Whether one stream's numbers are so much larger than another's that a model will hardly see the smaller."""

import torch

from models.inputs import Inputs
from pipeline.feeding.bank import FeatureBank
from pipeline.settings.records import Settings

DROWNING_RATIO = 10
SAMPLE_VIDEOS = 64


def scale_notes(bank: FeatureBank, inputs: Inputs, settings: Settings) -> list[str]:
    """By the root mean square of what the model is given, over videos spread through the split.

    Zeros do not count where they are all that a video has, as in the sound of a silent one.
    """
    (videos,) = bank.serve([range(0, len(bank.ids), max(1, len(bank.ids) // SAMPLE_VIDEOS))])
    sizes = {}
    with torch.no_grad():
        for name, stream in zip(
            settings.extractors, inputs(videos.streams).split(list(inputs.widths), -1), strict=True
        ):
            squares = stream.square().mean(dim=(1, 2)).cpu()
            if squares.any():
                sizes[name] = float(squares[squares > 0].mean().sqrt())
    if not sizes or max(sizes.values()) < DROWNING_RATIO * min(sizes.values()):
        return []
    small, *_, large = sorted(sizes, key=sizes.__getitem__)
    advice = (
        "Fine-tuning keeps the earlier run's scaling."
        if settings.train.start_from
        else "Add --set inputs.standardise=true."
    )
    return [
        f"The features of {large} are {sizes[large] / sizes[small]:.0f} times as large as those of {small}, which "
        f"the model may hardly see. {advice}"
    ]
