import json
import os
import re
import secrets
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from reelcap.data.errors import InputError
from reelcap.data.video.files import find_videos
from reelcap.flows.execution.ray_cluster import task_resources
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.identity import Stream
from reelcap.pipeline.features.plan import manifest, plan
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.settings.loading import load_settings
from tests.support import chat_server
from tests.support.services import eventually, finished, started
from tests.support.tiny_dataset import FOUR_GROUPS
from tests.support.user import PROGRAMS, REELCAP

HEAD = "127.0.0.1:6379"  # in the test's own network
SWEEP = """
title = "Widths"
preset = "{preset}"
seeds = [0]
[rows]
narrow = {{ sbat.width = 8 }}
wild = {{ train = {{ learning_rate = 10, weight_decay = 100, epochs = 30 }} }}
mine = {{ model = "mean-pool" }}
"""


@pytest.fixture
def cluster(tmp_path, environment, offline):
    """Two nodes of one core and one declared GPU each."""
    pytest.importorskip("prefect_ray")
    environment |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_raylet_start_wait_time_s": "300"}
    environment |= {"RAY_memory_monitor_refresh_ms": "0", "RAY_health_check_failure_threshold": "100"}
    environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    start = [*offline, PROGRAMS / "ray", "start", "--block", "--num-cpus=1", "--num-gpus=1"]
    start += ["--object-store-memory=100000000", "--node-ip-address=127.0.0.1"]
    # A short path, since it holds sockets.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as logs:
        head_only = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={logs}"]
        with started([*start, *head_only], environment, tmp_path / "home", stop=signal.SIGTERM) as head:
            eventually(lambda: "Ray runtime started" in head.output, head)
            with started([*start, f"--address={HEAD}"], environment, tmp_path / "home", stop=signal.SIGTERM) as other:
                eventually(lambda: "Ray runtime started" in other.output, head, other)
                yield head, other


def stored(dataset, cache, extract):
    settings = load_settings(dataset.preset)
    streams = [Stream(name, settings.steps) for name in settings.extractors]
    planned = plan(find_videos(dataset.videos), streams, settings.extract, cache)
    for group in planned.groups if extract else []:
        extract_group(group, settings.extract, cache)
    features = [open_features(manifest(planned, stream, cache), cache) for stream in streams]
    return [np.stack([stream[f"clip{number:02}"] for number in range(12)]) for stream in features]


@pytest.mark.slow
def test_two_nodes_give_one_process_s_features_though_a_worker_is_killed(
    dataset, tmp_path, environment, offline, cluster, example_plugin
):
    on_ray = ["--videos", dataset.videos, "--set", f"machine.ray_address={HEAD}", "--set", FOUR_GROUPS]
    command = [*offline, REELCAP, "extract", dataset.preset, *on_ray, "--set", "extract.stall_seconds=3600"]
    with started(command, environment, tmp_path) as run:
        # One node's decoder is held up, so that its worker has a task in hand when the other node has stored some.
        decoder = eventually(lambda: [pid for node in cluster for pid in node.family("decode_worker")], run)[0]
        os.kill(decoder, signal.SIGSTOP)
        eventually(lambda: list((tmp_path / "cache/features").glob("*/[!.]*.h5")), run)
        os.kill(int(Path(f"/proc/{decoder}/stat").read_text().rpartition(")")[2].split()[1]), signal.SIGKILL)
        assert run.wait() == 0, run.output
        assert "12 videos extracted, 0 cached, 0 failed" in run.output
    for theirs, ours in zip(
        stored(dataset, tmp_path / "cache", False), stored(dataset, tmp_path / "own", True), strict=True
    ):
        np.testing.assert_allclose(theirs, ours, rtol=1e-5, atol=1e-6)

    (tmp_path / "widths.toml").write_text(SWEEP.format(preset=dataset.preset))
    on_ray += ["--plugin", example_plugin, "--set", "streams.image=colour-histogram"]
    sweep = [*offline, REELCAP, "sweep", "widths.toml", "--captions", dataset.captions, "--out", "table", *on_ray]
    output = finished(sweep, environment, tmp_path, status=1)
    assert "train narrow" not in output  # its progress is printed where it trains
    rows = json.loads((tmp_path / "table/results.json").read_text())["rows"]
    assert [(row["name"], "failed" in row) for row in rows] == [("narrow", False), ("wild", True), ("mine", False)]
    assert re.fullmatch(r"with seed 0: training diverged at update \d+; lower the learning rate", rows[1]["failed"])


@pytest.mark.slow
def test_the_caption_flow_spreads_over_the_nodes(first_run, tmp_path, environment, offline, cluster):
    overrides = [f"machine.ray_address={HEAD}", FOUR_GROUPS]
    script = f"import reelcap; reelcap.caption('{first_run}/out', '{first_run}/videos', 'said', overrides={overrides})"
    assert "12 of 12 videos" in finished([*offline, sys.executable, "-P", "-c", script], environment, tmp_path)
    said, predicted = (
        json.loads(path.read_bytes()) for path in (tmp_path / "said/captions.json", first_run / "out/predictions.json")
    )
    assert [row["caption"] for row in said[10:]] == [row["caption"] for row in predicted]


WITHOUT_A_RUN = f"""
import runpy, sys, reelcap

support, checkpoint, videos, captions = sys.argv[1:]
with runpy.run_path(support)["chat_server"]() as server:
    for out, model in (("local", {{"model": checkpoint}}), ("served", {{"server": server.url}})):
        reelcap.evaluate(None, captions, videos, out, "machine.ray_address={HEAD}", **model)
    print("ASKED", len(server.requests))
"""


@pytest.mark.slow
def test_a_model_of_transformers_and_a_server_are_scored_on_the_nodes(
    dataset, smolvlm, tmp_path, environment, offline, cluster, no_java_path
):
    given = [chat_server.__file__, smolvlm, dataset.videos, dataset.captions]
    command = [*offline, sys.executable, "-P", "-c", WITHOUT_A_RUN, *given]
    output = finished(command, environment | {"PATH": no_java_path}, tmp_path)
    assert "ASKED 4" in output and output.count("On Ray, each task gets") == 2
    for out in ("local", "served"):
        assert len(json.loads((tmp_path / out / "predictions.json").read_bytes())) == 2


ON_GPUS = f"""
import os
from reelcap.flows.execution.handles import Call
from reelcap.flows.execution.parallel import most_tasks, run_all
from reelcap.flows.server.decorators import flow
from reelcap.pipeline.settings.records import MachineSettings
from prefect import task

@task
def where():
    return os.getpid()

@flow(name="gpus")
def main(machine=MachineSettings(ray_address="{HEAD}")):
    with most_tasks(machine) as most:
        print("FOUND", most, len({{result.value for result in run_all([Call(where, {{}})] * 3, machine)}}))

main()
"""


@pytest.mark.slow
def test_no_process_serves_two_gpu_tasks(tmp_path, environment, offline, cluster):
    assert "FOUND 6 3" in finished([*offline, sys.executable, "-P", "-c", ON_GPUS], environment, tmp_path)


def test_a_task_asks_for_one_gpu_and_its_share_of_the_cores():
    nodes = [{"CPU": 4.0}, {"CPU": 32.0, "GPU": 4.0}, {"CPU": 12.0, "GPU": 2.0}]
    assert task_resources(nodes, "auto", 0) == {"num_gpus": 1, "num_cpus": 6}
    assert task_resources(nodes, "cpu", 0) == {"num_cpus": 4}
    assert task_resources(nodes[:1], "auto", 2) == {"num_cpus": 2}
    with pytest.raises(InputError, match="the cluster chooses"):
        task_resources(nodes, "cuda:1", 0)
