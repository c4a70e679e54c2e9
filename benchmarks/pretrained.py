"""Fine-tuning SmolVLM2 against a plain transformers script: python -m benchmarks.pretrained [--device cuda]

Both sides have the real weights, loaded beforehand, in fp32, and see each clip's middle frame. Where those
cannot be had, both have seeded weights of the same size.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.baselines import smolvlm as plain
from benchmarks.clips import DATA
from benchmarks.pairs import compare, print_table
from reelcap.data.errors import InputError
from reelcap.data.processes import keep_freed_memory
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.identity import identify, streams_of
from reelcap.pipeline.features.networks import load_network
from reelcap.pipeline.features.plan import manifest, plan
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.settings.backends import VlmSettings
from reelcap.pipeline.settings.loading import load_settings
from reelcap.pipeline.storage.folders import cache_folder
from reelcap.pipeline.training.batches import draw_epoch, load_batches
from reelcap.pipeline.training.feeding.bank import FeatureBank
from reelcap.pipeline.training.loop import Trainer
from reelcap.pipeline.training.losses import CrossEntropy
from reelcap.pipeline.weights.pretrained import obtain_pretrained
from reelcap.pipeline.weights.vlm import vlm_weights
from tests.support.smolvlm import do_without_num2words, language_model, plain_model, write_full_size_smolvlm
from tests.support.videos import write_video

REAL = DATA / "msrvtt-800"


def captioned_clips(count, scratch):
    """Real ones if they are there."""
    if not REAL.is_dir():
        captions = [f"a clock ticks while {n} coloured bars flicker" for n in range(20)]
        return {write_video(scratch / f"{n}.mp4", 5, seed=n, size=(320, 240)): captions for n in range(count)}
    sentences = json.loads((REAL / "videodatainfo.json").read_bytes())["sentences"]
    clips = sorted((REAL / "videos").iterdir())[:count]
    return {clip: [one["caption"] for one in sentences if one["video_id"] == clip.stem] for clip in clips}


def fine_tuning(clips, overrides, cache, pairs, notes):
    """The preset's epochs and captions a video, from the video files on. Neither side validates."""
    settings = load_settings("pretrained", [*overrides, "smolvlm.tiled=false"])
    losses = {}
    schedule = replace(settings.train, precision="fp32", clip_norm=0)
    config = settings.model_config
    (stream,) = streams_of(settings)
    device = choose_device(settings.machine.device)
    identity = identify(stream, settings.extract, cache)
    folder = obtain_pretrained(settings, cache)
    width = load_network(identity, settings.extract, cache).extractor.width
    network, tokenizer = language_model(folder, width=width, prompt=config.prompt)
    for name, weight in network.named_parameters():
        if "lora_B" in name:  # as training starts
            torch.nn.init.zeros_(weight)
    processor, model = plain_model(folder)
    model = plain.with_adapters(model.to(device), config)
    paths = list(clips)
    texts = list(clips.values())
    draws = [draw for epoch in range(schedule.epochs) for draw in draw_epoch(texts, schedule, 0, epoch)]

    def baseline():
        pictures = [plain.middle_frame(path) for path in paths]
        updates = [[(pictures[row], text) for row, some in draw for text in some] for draw in draws]
        losses.setdefault("plain", plain.fine_tune(processor, model, updates, config.prompt, schedule.learning_rate))

    def reelcap():
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            planned = plan({path.stem: path for path in paths}, [stream], settings.extract, cache)
            for group in planned.groups:
                extract_group(group, settings.extract, Path(folder))
            features = open_features(manifest(planned, stream, Path(folder)), Path(folder))
            bank = FeatureBank([features], {path.stem: -1 for path in paths}, device, 1e9)
            trainer = Trainer(network.to(device), CrossEntropy(500), schedule)
            encoded = [[(row, list(map(tokenizer.encode, some))) for row, some in draw] for draw in draws]
            for batch in load_batches(bank, encoded):
                trainer.update(batch, schedule.learning_rate)
            trainer.read_losses()
        losses.setdefault("ours", [figures["loss"] for figures in trainer.progress.figures])

    shown = sum(len(some) for draw in draws for _, some in draw)
    work = f"Fine-tuning on {len(clips)} clips: {schedule.epochs} epochs, {shown} pairs, extraction included"
    comparison = compare(work, baseline, reelcap, pairs, warm_up=device.type == "cuda")
    notes.append(f"The first update's loss is {losses['plain'][0]:.3f} in the script and {losses['ours'][0]:.3f} here.")
    return comparison


def main():
    do_without_num2words()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--cache", help="where the weights are, or are fetched to")
    parser.add_argument("--checkpoint", type=Path, help="a folder with another model of the family")
    parser.add_argument("--clips", type=int, default=2)
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    notes = []
    overrides = ["extract.precision=fp32", f"extract.device={options.device}", f"machine.device={options.device}"]
    kept = cache_folder(options.cache)
    keep_freed_memory()  # as our extraction does, so that the baselines gain from it too
    torch.manual_seed(0)

    def comparisons(cache):
        try:
            published = VlmSettings(checkpoint=load_settings("pretrained").model_config.checkpoint)
            folder = options.checkpoint or vlm_weights(published, kept).obtain()
        except InputError:
            texts = [text for some in captioned_clips(options.clips, cache).values() for text in some]
            folder = write_full_size_smolvlm(cache / "seeded", texts)
            notes.append("SmolVLM2 could not be fetched, so its weights are seeded and no caption ends by itself.")
        overrides.append(f"smolvlm.checkpoint={folder}")
        yield fine_tuning(captioned_clips(options.clips, cache), overrides, cache, options.pairs, notes)

    with tempfile.TemporaryDirectory() as scratch:
        print_table(comparisons(Path(scratch)))
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
