"""The text in an identity that says how a network's input is made. It is a stored format, and part of every key.

An example with all its parts: `4 frames spread over the step; decoded at 512; Pixels(...); own weights 3fa9...`.
"""

import re

from reelcap.data.store.identity import Identity
from reelcap.extractors.registry import spec
from reelcap.extractors.spec import ExtractorSpec

DEFAULT_SIDE = ExtractorSpec.short_side


def describe_preprocessing(extractor: ExtractorSpec, short_side: int, preparation: str, own_weights: str) -> str:
    """The text for an identity.

    `preparation` is the network's own `preprocessing`. `own_weights` is the digest of a plug-in's weights, if it has
    any that are in no checkpoint.
    """
    parts = []
    if extractor.frames > 1:
        spacing = "spread over the step" if extractor.spread else f"at {extractor.frame_rate:g} a second"
        parts.append(f"{extractor.frames} frames {spacing}")
    if extractor.stretch_seconds:
        parts.append(f"stretches of up to {extractor.stretch_seconds:g} seconds")
    if short_side != DEFAULT_SIDE:
        parts.append(f"decoded at {short_side}")
    parts.append(preparation)
    if own_weights:
        parts.append(f"own weights {own_weights[:16]}")
    return "; ".join(parts)


def decoded_side(identity: Identity) -> int:
    """The short side to which the decoder shrinks frames for these features."""
    for part in identity.preprocessing.split("; "):
        if part.startswith("decoded at "):
            return int(part.removeprefix("decoded at "))
    return DEFAULT_SIDE


def is_blurred(identity: Identity) -> bool:
    """Whether these features came from frames that were shrunk below the network's size, and enlarged again.

    Releases before 5643dad made such features for networks that take more than 360 pixels. They now serve only the
    models that were trained on them. Those releases recorded the network's size in this text alone, and asking the
    network for it would load torch.
    """
    side = decoded_side(identity)
    if (chosen_side := spec(identity.name).short_side) != DEFAULT_SIDE:
        return side < chosen_side
    resize = identity.preprocessing.partition("(resize=")[2].partition(", crop=")[0]
    return any(side < int(length) for length in re.findall(r"\d+", resize))
