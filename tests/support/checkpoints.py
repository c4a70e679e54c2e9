"""Checkpoints of seeded weights in their publishers' layouts, marked so that features made with them say so.

The key names and shapes of C3D, VGGish and Inception-I3D are written out here, not read off our own networks.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from reelcap.extractors.sharded import SEEDED_KEY
from reelcap.pipeline.weights.seeded import seeded

C3D_SHAPES = [
    *((outputs, inputs, 3, 3, 3) for inputs, outputs in [(3, 64), (64, 128), (128, 256), (256, 256), (256, 512)]),
    *[(512, 512, 3, 3, 3)] * 3,
    (4096, 8192),
    (4096, 4096),
    (487, 4096),
]
C3D_LAYERS = {
    "mmaction2": "conv1a.conv conv2a.conv conv3a.conv conv3b.conv conv4a.conv conv4b.conv conv5a.conv conv5b.conv "
    "fc6 fc7",
    "DavideA": "conv1 conv2 conv3a conv3b conv4a conv4b conv5a conv5b fc6 fc7 fc8",
    "jfzhang95": "features.0 features.3 features.6 features.8 features.11 features.13 features.16 features.18 "
    "classifier.0 classifier.3 classifier.6",
}
VGGISH_SHAPES = {
    "features.0": (64, 1, 3, 3),
    "features.3": (128, 64, 3, 3),
    "features.6": (256, 128, 3, 3),
    "features.8": (256, 256, 3, 3),
    "features.11": (512, 256, 3, 3),
    "features.13": (512, 512, 3, 3),
    "embeddings.0": (4096, 12288),
    "embeddings.2": (4096, 4096),
    "embeddings.4": (128, 4096),
}
I3D_STEM = {"1a_7x7": (3, 64, 7), "2b_1x1": (64, 64, 1), "2c_3x3": (64, 192, 3)}
I3D_BLOCKS = {
    "3b": (192, 64, 96, 128, 16, 32, 32),
    "3c": (256, 128, 128, 192, 32, 96, 64),
    "4b": (480, 192, 96, 208, 16, 48, 64),
    "4c": (512, 160, 112, 224, 24, 64, 64),
    "4d": (512, 128, 128, 256, 24, 64, 64),
    "4e": (512, 112, 144, 288, 32, 64, 64),
    "4f": (528, 256, 160, 320, 32, 128, 128),
    "5b": (832, 256, 160, 320, 32, 128, 128),
    "5c": (832, 384, 192, 384, 48, 128, 128),
}
I3D_STYLES = {
    "piergiaj": ("Conv3d", "Mixed", "b0 b1a b1b b2a b2b b3b", "bn", "logits"),
    "hassony2": (
        "conv3d",
        "mixed",
        "branch_0 branch_1.0 branch_1.1 branch_2.0 branch_2.1 branch_3.1",
        "batch3d",
        "conv3d_0c_1x1",
    ),
}
TINY = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def write_seeded(name, folder):
    """A checkpoint for the extractor `name`, under its published file name, in `folder`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if name == "c3d":
        return save(seeded(c3d_shapes("mmaction2")), folder / "c3d_sports1m_pretrain_20201016-dcc47ddc.pth")
    if name == "vggish":
        return save(seeded(_with_biases(VGGISH_SHAPES)), folder / "vggish-10086976.pth")
    if name.startswith("i3d-inception"):
        return save(seeded(inception_i3d_shapes("piergiaj")), folder / "rgb_imagenet.pt")
    if name == "i3d":
        from pytorchvideo.models.hub import i3d_r50

        return save({"model_state": seeded(_shapes(i3d_r50))}, folder / "I3D_8x8_R50.pyth")
    import timm

    path = folder / f"{name}.safetensors"
    save_file(seeded(_shapes(lambda: timm.create_model(name))), path)
    return path


def save(contents, path):
    torch.save(contents, path)
    return path


def c3d_shapes(layout):
    return _with_biases(dict(zip(C3D_LAYERS[layout].split(), C3D_SHAPES, strict=False)))


def inception_i3d_shapes(style):
    stem, mixed, branches, norm, head = I3D_STYLES[style]
    units = {f"{stem}_{layer}": sizes for layer, sizes in I3D_STEM.items()}
    for block, (inputs, b0, b1a, b1b, b2a, b2b, b3b) in I3D_BLOCKS.items():
        sizes = (inputs, b0, 1), (inputs, b1a, 1), (b1a, b1b, 3), (inputs, b2a, 1), (b2a, b2b, 3), (inputs, b3b, 1)
        units |= {f"{mixed}_{block}.{branch}": size for branch, size in zip(branches.split(), sizes, strict=True)}
    shapes = {}
    for unit, (inputs, outputs, kernel) in units.items():
        shapes[f"{unit}.conv3d.weight"] = (outputs, inputs, kernel, kernel, kernel)
        shapes |= {f"{unit}.{norm}.{part}": (outputs,) for part in ("weight", "bias", "running_mean", "running_var")}
    return shapes | _with_biases({f"{head}.conv3d": (400, 1024, 1, 1, 1)})


def write_tiny_encoder(family, folder):
    """A whole "dinov2", "clip" or "siglip" model as transformers saves it. Returns the model."""
    import transformers
    from safetensors.torch import load_file

    vision = TINY | {"image_size": 32, "patch_size": 8}
    towers = {"vision_config": vision, "text_config": TINY | {"vocab_size": 64}}
    settings = {"dinov2": vision, "clip": towers | {"projection_dim": 24}, "siglip": towers}[family]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **settings)).eval()
    model.save_pretrained(folder)
    weights = folder / "model.safetensors"
    save_file({key: value.clone() for key, value in load_file(weights).items()} | {SEEDED_KEY: torch.ones(1)}, weights)
    square = {"height": 32, "width": 32}
    processor = {
        "dinov2": {"size": {"shortest_edge": 40}, "do_center_crop": True, "crop_size": square},
        "clip": {"size": 32, "do_center_crop": True, "crop_size": 32},
        "siglip": {"size": square},
    }[family] | {"image_mean": [0.48, 0.46, 0.41], "image_std": [0.27, 0.26, 0.28], "resample": 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return model


def write_tiny_siglip(folder):
    """With a tokenizer that knows "a dog". Returns the model."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    model = write_tiny_encoder("siglip", folder)
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["?", "</s>", "a", "dog"])}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


def _with_biases(shapes):
    return {
        key: size
        for layer, shape in shapes.items()
        for key, size in ((f"{layer}.weight", shape), (f"{layer}.bias", shape[:1]))
    }


def _shapes(create):
    with torch.device("meta"):
        return {key: tuple(value.shape) for key, value in create().state_dict().items()}
