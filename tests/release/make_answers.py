"""How `5643dad-answers/` was made. It runs against that commit's code, and is kept only as a record of the method.

git archive 5643dad | tar -x -C OLD
cd OLD && PYTHONPATH=. python PATH/TO/make_answers.py /tmp/released
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np

from tests.support.chat_server import chat_server, completion
from tests.support.commands import caption
from tests.support.videos import write_film

ANSWERS = [
    "Sure-footed goats climb a cliff.",
    "Sure! A dog runs along a beach.",
    "2 dogs play. They are brown.",
    "1. A man cooks pasta.",
    "Here's a one-sentence caption:\n\nA red cliff town at dusk.",
    "<thought>The user wants a caption. Fine.</thought>A man slices an onion.",
    "I'm sorry, I can't help with that.",
    'A sign says "Sorry".',
    "**A cat\x07 sleeps.**",
]


def main():
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    write_film(
        Path("film.mp4"), [np.full((25, 48, 64, 3), 20 * shot, np.uint8) for shot in range(1, 10)], size=(64, 48)
    )
    write_film(Path("short.mp4"), [np.full((25, 48, 64, 3), 99, np.uint8)], size=(64, 48))
    with chat_server() as server:
        Path("url.txt").write_text(server.url)
        common = ["--server", server.url, "--window", 1, "--cache", "cache", "--set", "server.requests=1"]
        for options in (["--model", "seer"], ["--model", "thinker", "--set", "server.max_tokens=4000"]):
            answers = iter([*ANSWERS, "A grey wall."])
            server.reply = lambda request, answers=answers: completion(next(answers))
            caption("film.mp4", "short.mp4", *common, *options)
        server.reply = lambda request: completion("Sure! Here is a description:\n\n**Grey.** It fills the frame.")
        caption("short.mp4", *common, "--prompt", "Describe it.")
    for folder in Path("cache").iterdir():
        if folder.name != "captions":
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
