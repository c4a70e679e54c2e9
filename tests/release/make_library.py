"""How `5643dad/` was made. It runs against that commit's code, and is kept only as a record of the method.

git archive 5643dad | tar -x -C OLD
cd OLD && PYTHONPATH=. python PATH/TO/make_library.py /tmp/released
"""

import os
import shutil
import sys
from pathlib import Path

from pipeline.speech import transcripts

from tests.support.chat_server import chat_server, completion
from tests.support.library import correct, film, run, save, table

OPTIONS = ("--window", 2, "--speech", "--subtitles", "srt", "--cache", "cache")


def main():
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    transcripts._whisper_folder = lambda settings, cache: Path("whisper")
    transcripts.Transcriber.transcribe = lambda *_: ([(0.5, 1.0, "Hello.")], "")
    film("a.mp4", "red", "blue")
    film("gone.mp4", "pale")
    shutil.copytree(film("anna/intro.mp4", "green").parent, "videos/bob")
    with chat_server() as server:
        server.reply = lambda request: completion("An earlier model's.")
        run(*OPTIONS, model=["--server", server.url])
    correct(0, speech="Hallo.", Place="Oslo")
    correct(1, caption="Бабушка на даче")
    correct(3, caption="Bob waves.")
    correct(4, caption="Of a video that is gone.")
    save([*table(), {"video": "videos/lost.mp4", "caption": "An added row."}])
    Path("videos/gone.mp4").rename("gone.mp4")
    run(*OPTIONS)
    shutil.rmtree("cache")
    Path("out/.reelcap-run.lock").unlink(missing_ok=True)


if __name__ == "__main__":
    main()
