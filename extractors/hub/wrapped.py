"""Loading a plug-in's checkpoint, which may be that of a published model that the plug-in only wraps."""

import sys
from typing import Any

from torch import nn

from reelcap.extractors.checkpoint import Checkpoint, load_strictly, refuse_mismatch
from reelcap.extractors.hub.loading import load_model, part_of


def load_into_plugin(network: nn.Module, checkpoint: Checkpoint, name: str) -> None:
    """Give a plug-in's network a checkpoint of its own, or one of the only module in it that has weights."""
    holders = [child for child in network.children() if len(child.state_dict()) == len(network.state_dict())]
    if not holders or network.state_dict().keys() & checkpoint.tensors.keys():
        load_strictly(network, checkpoint.tensors, checkpoint.path, name)
    elif "transformers" in sys.modules and isinstance(holders[0], sys.modules["transformers"].PreTrainedModel):
        _load_through_transformers(holders[0], checkpoint, name)
    else:
        load_strictly(holders[0], checkpoint.tensors, checkpoint.path, name)


def _load_through_transformers(model: Any, checkpoint: Checkpoint, name: str) -> None:
    """Fill every weight of a model of transformers. Parts that it lacks altogether, such as a head, are passed over."""
    loaded, faults = load_model(type(model), model.config, checkpoint)
    wanted = model.state_dict()
    parts = {part_of(key, model) for key in wanted}
    for fault, keys in faults.items():
        faults[fault] = [key for key in keys if part_of(key, model) in parts]
    refuse_mismatch(checkpoint.path, name, **faults)
    tensors = {key: value for key, value in loaded.state_dict().items() if key in wanted}
    load_strictly(model, tensors, checkpoint.path, name)
