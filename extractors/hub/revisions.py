"""Revisions of models on the hub: NAME@REVISION, and the ones to which Reelcap's own models are pinned. No torch."""

import re
from dataclasses import dataclass, field

from reelcap.extractors.spec import ExtractorError

MAIN = "main"


@dataclass(frozen=True)
class Revision:
    commit: str
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file for which that is known."""


# A pin is no part of any key. Moving one changes what new caches get, and no model that has recorded its revision.
PINS = {
    "timm/resnet18.a1_in1k": Revision(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        {"model.safetensors": "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"},
    ),
    "timm/inception_resnet_v2.tf_in1k": Revision(
        "836b07d7d599da247de92f148c7a07fda18afced",
        {"model.safetensors": "dbea26b13a5fc8351919fed6a94222c0577ce324b2765fd081a798f837ca9d72"},
    ),
    "google/siglip-base-patch16-224": Revision(
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        {
            "config.json": "cd85b3d28829722820bcb89a2cfbb4160e55fd359249a3044da724166a8d9688",
            "preprocessor_config.json": "d11ccb80f15d358a11bdb070e92e2d889005874b7db15823d5f10d9b2533b14a",
            "model.safetensors": "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
        },
    ),
    "microsoft/xclip-base-patch32": Revision(
        "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
        {
            "config.json": "13bb919d1ef16f3b80b03cdf5c575d688dfafd21d12566849cc557b00e058ce3",
            "preprocessor_config.json": "c14b2b5c8f26a754df62235ba79d1ca63cfdd9b3de76ee688e4a30ea1e5c6986",
            "model.safetensors": "abf286e8cdd0612761c3e42d3a55eca998382dfa67a04a0f3fdcdfa4f150cdbb",
        },
    ),
    "HuggingFaceTB/SmolVLM2-256M-Video-Instruct": Revision(
        "9cda5c165b28c68a52e9bb542d2b89f0f6963709",
        {
            "config.json": "756cb7d37d7659c9d5a71c563f9d2530f9dd674ab7e909d8d0dd5b1a2d3e8317",
            "preprocessor_config.json": "149e315d9410368e5491455bb06e0f763426e9e56cca731c13b24404a29b6374",
            "tokenizer.json": "5ece781dc8d2b2f3e2f289ca0ae50b17cfc27dd27bfe7971bb8241e0b964331a",
            "model.safetensors": "dcc8f4c00d30d70bb3028a1bfc373e1b1972e25919f8788183cae4ae72431ce2",
        },
    ),
    "HuggingFaceTB/SmolVLM2-500M-Video-Instruct": Revision(
        "4cde9d208e19519c36917aa170fffc7e381aa0ad",
        {
            "config.json": "ea6bc1237e96247f6258de3e202e2e62b93d6f386dc47e7b36b5588bf3a15e17",
            "preprocessor_config.json": "149e315d9410368e5491455bb06e0f763426e9e56cca731c13b24404a29b6374",
            "tokenizer.json": "5ece781dc8d2b2f3e2f289ca0ae50b17cfc27dd27bfe7971bb8241e0b964331a",
            "model.safetensors": "b9bfd456c9472c0acd5719d6e514c4b859891af205ee1a736552fd3497b8b0c3",
        },
    ),
}


def split_revision(name: str) -> tuple[str, str]:
    """NAME, and the commit, tag or branch after its @, which is empty if there is none. Not for a folder's path."""
    model, at, revision = name.partition("@")
    if at and (not re.fullmatch(r"\w[\w./+-]{0,79}", revision) or ".." in revision):
        raise ExtractorError(f"{name}: after the @, give a commit, a tag or a branch of the model on the hub.")
    return model, revision


def is_commit(revision: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", revision))


def names_commit(revision: str, commit: str) -> bool:
    """Whether `revision` is this commit, in full or by its first seven digits or more."""
    return len(revision) >= 7 and commit.startswith(revision)


def wanted_revision(name: str) -> Revision:
    """The revision that a name on the hub asks for: its own, else its pin, else the main branch."""
    repo, revision = split_revision(name)
    if (pin := PINS.get(repo)) and (not revision or names_commit(revision, pin.commit)):
        return pin
    return Revision(revision or MAIN)
