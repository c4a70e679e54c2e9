import json
import shutil
import signal

import httpx
import pytest

from tests.support.services import eventually, finished, free_port, served_api, started
from tests.support.user import REELCAP
from tests.support.videos import write_video


@pytest.mark.slow
def test_serve_offers_the_deployments_and_a_watched_folder_costs_only_its_new_videos(dataset, tmp_path, environment):
    (tmp_path / "inbox").mkdir()
    shutil.copy(dataset.videos / "clip00.mp4", tmp_path / "inbox")
    port = free_port()
    command = [REELCAP, "serve", "--port", port, "--watch", "inbox", "--preset", dataset.preset, "--every", 600]
    with started(command, environment, tmp_path) as serve:
        api = served_api(serve)

        def extract(**parameters):
            run = api.trigger("extract/reelcap", **watch["parameters"] | parameters)
            assert api.final_state(run, serve)["type"] == "COMPLETED", serve.output
            return [one["description"] for one in api.artifacts(run).values()]

        eventually(lambda: len(api.deployments()) == 7, serve)
        watch = api.deployments()["extract/watch"]
        assert watch["schedules"][0]["schedule"]["interval"] == 36_000
        assert watch["parameters"]["videos"] == str(tmp_path / "inbox")
        assert "<title>Prefect" in httpx.get(f"http://127.0.0.1:{port}/v2/", timeout=120, trust_env=False).text

        assert extract(settle_seconds=3600) == []
        assert "Left for next time" in serve.output
        assert extract(settle_seconds=0) == ["extract: 1 of 1 videos"]
        write_video(tmp_path / "inbox" / "new.mp4", seed=50)
        assert extract(settle_seconds=0) == ["extract: 1 of 1 videos"]
        listed = json.loads(finished([REELCAP, "cache", "--json"], environment, tmp_path))
        assert [stream["videos"] for stream in listed["features"]] == [2, 2]

        assert "Give another --port" in finished(command, environment, tmp_path, status=2)
        serve.process.send_signal(signal.SIGINT)
        serve.wait()
        eventually(lambda: not serve.family())


@pytest.mark.slow
def test_a_watched_folder_is_kept_captioned(first_run, tmp_path, environment):
    (tmp_path / "inbox").mkdir()
    options = ["--watch", "inbox", "--caption", first_run / "out", "--write", "jsonl", "--out", "said", "--every", 600]
    with started([REELCAP, "serve", "--port", 0, *options], environment, tmp_path) as serve:
        api = served_api(serve)
        eventually(lambda: len(api.deployments()) == 7, serve)
        parameters = api.deployments()["caption/watch"]["parameters"]
        for name, settle_seconds, lines in [("a.mp4", 3600, 0), ("b.mp4", 0, 2)]:
            write_video(tmp_path / "inbox" / name, seed=ord(name[0]))
            run = api.trigger("caption/watch", **parameters | {"settle_seconds": settle_seconds})
            assert api.final_state(run, serve)["type"] == "COMPLETED", serve.output
            assert sum(len(path.read_text().splitlines()) for path in tmp_path.glob("said/captions.jsonl")) == lines
