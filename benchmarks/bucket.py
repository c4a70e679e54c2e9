"""Extraction from a bucket against a local folder, a cached run on an empty machine, and planning many objects.

It starts a SeaweedFS on loopback, whose work falls on the same cores. Networks get seeded weights, and the flows run
without a Prefect server, so that no start-up hides the cost of the downloads.
"""

import argparse
import http.client
import os
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from pytest import MonkeyPatch

from benchmarks.clips import DATA
from benchmarks.pairs import seconds
from reelcap.data.addresses import Address
from reelcap.data.datasets.share import EVERYTHING
from reelcap.data.video.files import find_videos
from reelcap.extractors.registry import spec
from reelcap.flows.main import end_to_end, extract
from reelcap.pipeline.features.checked_dataset import videos_as_dataset
from reelcap.pipeline.features.identity import Stream
from reelcap.pipeline.features.plan import plan_dataset
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.loading import load_settings
from tests.support.checkpoints import write_seeded
from tests.support.no_server import leave_out_prefect
from tests.support.seaweedfs import BUCKET, S3, proxy_before, seaweedfs

ROOT = Address(f"s3://{BUCKET}")
QUICK_TRAINING = ["train.epochs=1", "search.beam=1", "score.meteor=false"]
FILLERS = 4


def print_row(work: str, time_seconds: float, remark: str = "") -> None:
    print(f"| {work} | {time_seconds:.2f} s | {remark} |", flush=True)


def some_clips(videos: Path, count: int, scratch: Path) -> Path:
    """A folder with copies of so many of the videos, taken evenly from all."""
    folder = Path(mkdtemp(dir=scratch))
    paths = list(find_videos(videos).values())
    for path in {paths[number * len(paths) // count] for number in range(count)}:
        shutil.copy(path, folder)
    return folder


def extraction(preset: str, videos: Path, overrides: list[str], scratch: Path) -> Path:
    """Extract every video from the folder and from the bucket, each into an empty cache. Gives the second cache."""
    extract(preset, videos, overrides, mkdtemp(dir=scratch), shard="0/25")  # loads the networks and the decoders
    rates = []
    for title, source in [("a local folder", videos), ("the bucket", ROOT / "videos")]:
        cache = Path(mkdtemp(dir=scratch))
        start = time.perf_counter()
        result = extract(preset, source, overrides, cache)
        elapsed = time.perf_counter() - start
        assert result.extracted and not result.failed, result
        rates.append(result.extracted / elapsed)
        print_row(f"Extract {result.extracted} videos from {title}", elapsed, f"{rates[-1] / rates[0]:.0%} of the rate")
    return cache


def cached_run(preset: str, captions: str, overrides: list[str], warm_cache: Path, server: S3) -> None:
    """Fill the remote cache, and count the requests of the same run from an empty local one."""

    def run(cache: Path | str, out: str) -> None:
        inputs = [ROOT / captions], ROOT / "videos"
        end_to_end(preset, *inputs, ROOT / out, [*overrides, *QUICK_TRAINING], cache, remote_cache=ROOT / "cache")

    run(warm_cache, "first")
    with proxy_before(server) as proxy, MonkeyPatch.context() as changed:
        changed.setenv("AWS_ENDPOINT_URL", server.variables(proxy.server_port)["AWS_ENDPOINT_URL"])
        elapsed = seconds(lambda: run(mkdtemp(dir=warm_cache.parent), "second"))
    videos = len(proxy.keys("GET", "/videos/") + proxy.keys("HEAD", "/videos/"))
    listings = Counter(proxy.keys("LIST"))
    of_out = listings.pop(f"{BUCKET}/second/")
    remark = (
        f"{videos} requests for videos; {listings.total()} listings of {len(listings)} prefixes, and {of_out} of --out"
    )
    print_row("A cached run on an empty machine", elapsed, remark)


def planning(objects: int, server: S3, scratch: Path) -> None:
    """List and plan a tenth of so many new objects, and then all of them."""

    def fill(numbers: range) -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", server.filer_port)) as filer:
            for number in numbers:
                filer.request("PUT", f"/buckets/{BUCKET}/many/{number % 10}/{number}.mp4", str(number))
                filer.getresponse().read()

    def plan(folder: str, count: int) -> None:
        dataset = videos_as_dataset(ROOT / folder, scratch, 0, EVERYTHING)
        planned = plan_dataset(dataset, [Stream("frame-difference", 12)], ExtractSettings(), scratch)
        assert len(planned.wanted) == count

    with ThreadPoolExecutor(FILLERS) as threads:
        list(threads.map(fill, [range(first, objects, FILLERS) for first in range(FILLERS)]))
    tenth = objects // 10
    plan("many/1", tenth)  # builds the network once
    few = seconds(lambda: plan("many/0", tenth))
    print_row(f"List and plan {tenth:,} objects", few)
    many = seconds(lambda: plan("many", objects))
    print_row(f"List and plan {objects:,} objects", many, f"{many / few:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--videos", type=Path, default=DATA / "msrvtt-800/videos")
    parser.add_argument("--captions", type=Path, default=DATA / "msrvtt-800/videodatainfo.json")
    parser.add_argument("--clips", type=int, default=256, help="how many of the videos to use")
    parser.add_argument("--preset", default="laptop-sbat")
    parser.add_argument("--objects", type=int, default=100_000, help="a multiple of 10; 0 skips the planning")
    options = parser.parse_args()

    leave_out_prefect(MonkeyPatch())
    with TemporaryDirectory() as folder, seaweedfs(Path(mkdtemp(dir=folder))) as server:
        scratch = Path(folder)
        os.environ.update(server.variables(), REELCAP_REMOTE_CACHE="", MLFLOW_TRACKING_URI="")
        videos = some_clips(options.videos, options.clips, scratch)
        server.files().put(f"{videos}/", ROOT / "videos/", recursive=True)
        captions = f"captions/{options.captions.name}"
        server.files().put_file(options.captions, ROOT / captions)
        with_weights = [name for name in load_settings(options.preset).extractors if spec(name).files]
        overrides = [f"extract.weights.{name}={write_seeded(name, scratch)}" for name in with_weights]

        print("| Work | Time | |\n|---|---|---|", flush=True)
        warm_cache = extraction(options.preset, videos, overrides, scratch)
        cached_run(options.preset, captions, overrides, warm_cache, server)
        if options.objects:
            planning(options.objects, server, scratch)


if __name__ == "__main__":
    main()
