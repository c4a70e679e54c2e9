"""The default captioner against `generate` and llama-server: python -m benchmarks.untrained [--device cuda]

All three have one model, loaded beforehand, and one prompt. The baselines are handed the very frames that Reelcap
chooses, so only Reelcap's time includes decoding. Where the hub's weights cannot be had, seeded ones stand in.
"""

import argparse
import tempfile
from pathlib import Path

import torch

import reelcap
from benchmarks.baselines import smolvlm as plain
from benchmarks.pairs import compare, print_table
from benchmarks.pretrained import captioned_clips
from reelcap.data.errors import InputError
from reelcap.models.sentences import first_sentence, main_clause
from reelcap.pipeline.captioning.backends.server import ServerBackend
from reelcap.pipeline.captioning.backends.settings import Choice, untrained_settings
from reelcap.pipeline.captioning.backends.vlm import VlmBackend, model_dtype
from reelcap.pipeline.devices.resources import usable_cores
from reelcap.pipeline.features.live import Video, frames_of
from reelcap.pipeline.settings.backends import ServerSettings
from reelcap.pipeline.storage.folders import cache_folder
from reelcap.pipeline.weights.pretrained import obtain_pretrained
from reelcap.pipeline.weights.transformers_model import seeded_model_note
from tests.support.llama_server import LACKING, converted, llama_server
from tests.support.smolvlm import do_without_num2words, plain_model, write_full_size_smolvlm


def comparisons(folder, options, scratch, notes):
    overrides = [f"machine.device={options.device}", f"extract.precision={options.precision}"]
    ours = reelcap.load(overrides=[*overrides, f"smolvlm.checkpoint={folder}"], cache=scratch, remember=False)
    settings = ours.settings
    videos = list(captioned_clips(options.clips, scratch))
    written = {}
    prompt = settings.model_config.prompt
    most_tokens = settings.words.max_words
    wanted = settings.steps, VlmBackend.short_side, True, settings.extract
    clips = list(filter(None, frames_of(list(map(Video, videos)), *wanted)))

    def caption(some):
        written["ours"] = [result.caption for result in ours.caption([clip.path for clip in some])]

    def against(name, baseline, some, pairs):
        baseline(some[:1]), caption(some[:1])
        work = f"{len(some)} clips, {sum(len(clip.frames) for clip in some)} frames: {name}"
        comparison = compare(work, lambda: baseline(some), lambda: caption(some), pairs, warm_up=False)
        same = sum(a == b for a, b in zip(written["ours"], written["theirs"], strict=True))
        notes.append(f"{name}: {same} of {len(some)} captions are the same as ours.")
        return comparison

    def generate(some):
        answers = [plain.caption(processor, model, list(clip.frames), prompt, most_tokens) for clip in some]
        written["theirs"] = [main_clause(first_sentence(answer, False)) for answer in answers]

    def ask(some):
        written["theirs"] = [main_clause(getattr(answer, "text", "")) for answer in server.caption(some, 1)]

    dtype = model_dtype(options.precision, torch.device(options.device))
    processor, model = plain_model(folder, dtype)
    model.to(options.device)
    yield against(f"transformers' `generate` in {dtype}".replace("torch.", ""), generate, clips, options.pairs)
    if LACKING or seeded_model_note("", folder) or options.device != "cpu":
        notes.append(f"llama-server is left out: it {LACKING or 'is timed only with real weights, on a CPU'}.")
        return
    language_model, tower = converted(folder, scratch)
    # It must not remember an earlier pair's pictures.
    serving = "--threads", usable_cores(), "--parallel", 1, "--ctx-size", 4096, "--no-cache-prompt", "--cache-ram", 0
    with llama_server("--model", language_model, "--mmproj", tower, *serving) as url:
        asked = ServerSettings(url=url, name=language_model.name, prompt=prompt, max_tokens=most_tokens)
        server = ServerBackend(asked, settings.steps)
        yield against("llama-server", ask, clips[:1], 1)  # which is slow enough to tell


def main():
    do_without_num2words()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fast", help="of Reelcap and of `generate`")
    parser.add_argument("--cache", help="where the weights are, or are fetched to")
    parser.add_argument("--checkpoint", type=Path, help="a folder with another model of the family")
    parser.add_argument("--clips", type=int, default=8)
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    notes = []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            folder = options.checkpoint or obtain_pretrained(untrained_settings(Choice()), cache_folder(options.cache))
        except InputError:
            folder = write_full_size_smolvlm(Path(scratch, "seeded"), [])
            notes.append("SmolVLM2 could not be fetched, so its weights are seeded and no caption ends by itself.")
        print_table(comparisons(folder, options, Path(scratch), notes))
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
