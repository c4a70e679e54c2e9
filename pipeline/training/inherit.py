"""Giving a new network the weights of an earlier one, which may have had fewer words and more streams."""

from collections.abc import Sequence

import torch
from torch import Tensor

from reelcap.data.errors import InputError
from reelcap.models.captioner import Captioner, PerStream


def inherit_weights(network: Captioner, earlier: Captioner, kept: Sequence[int]) -> None:
    """Copy the weights of `earlier`, which is used up. `kept` are the places there of the streams of `network`."""
    _drop_layers(earlier, network, kept)
    widths = list(earlier.inputs.widths)
    features_by_stream = torch.arange(sum(widths)).split(widths)
    kept_features = torch.cat([features_by_stream[place] for place in kept])
    weights = network.state_dict()
    for name, value in earlier.saved_weights().items():
        if name in weights:
            value = _drop_features(value, weights[name].shape, kept_features, sum(widths))
        leading_part = tuple(map(slice, value.shape))  # new words and categories follow the old ones
        if name not in weights or weights[name][leading_part].shape != value.shape:
            raise InputError(f"The earlier model's weight {name} has no place in this one. Keep all its streams.")
        weights[name][leading_part] = value


def _drop_layers(earlier: Captioner, network: Captioner, kept: Sequence[int]) -> None:
    """Remove from `earlier` the layers of the streams that are dropped, so that the others have their new names."""
    for name, layers in list(earlier.named_modules()):
        if isinstance(layers, PerStream):
            is_unused = len(network.get_submodule(name)) == 0  # type: ignore[arg-type]
            for place in reversed(range(len(layers))):
                if is_unused or place not in kept:
                    del layers[place]


def _drop_features(value: Tensor, shape: torch.Size, kept_features: Tensor, all_features: int) -> Tensor:
    """`value` with only the kept features, along each axis that ran over all of them and is shorter in `shape`."""
    for axis, (before, now) in enumerate(zip(value.shape, shape, strict=True)):
        if before == all_features and now == len(kept_features):
            value = value.index_select(axis, kept_features)
    return value
