import tracemalloc
from itertools import islice

import av
import pytest

from reelcap.data.video.grid import Scenes
from reelcap.data.video.scan import scan_video
from reelcap.data.video.shots.scenes import find_scenes, tidy_scenes
from reelcap.pipeline.settings.records import SceneSettings
from tests.support.videos import MSVD_WITH_CUTS, panning, write_film

USUAL = Scenes(**vars(SceneSettings()))


def scenes_of(path):
    return find_scenes(scan_video(path), USUAL, lambda: None)


@pytest.mark.parametrize(
    ("cuts", "duration", "edges"),
    [
        ({}, 1, [0, 1]),
        ({0.5: 9, 5: 1, 9.5: 9}, 10, [0, 5, 10]),
        ({6: 2, 7: 1}, 10, [0, 6, 10]),
        ({6: 1, 7: 2}, 10, [0, 7, 10]),
        (dict.fromkeys([1, 2, 3, 4, 5], 1), 6, [0, 2, 4, 6]),
        ({5: 1}, 68, [0, 5, 26, 47, 68]),
    ],
)
def test_short_shots_lose_their_weaker_cut_and_long_ones_are_divided(cuts, duration, edges):
    scenes = tidy_scenes(cuts, duration, USUAL)
    assert ([start for start, _ in scenes], [end for _, end in scenes]) == (edges[:-1], edges[1:])


def test_cuts_are_found_to_the_frame_and_memory_does_not_follow_the_length(tmp_path):
    peaks = []
    for shots in (3, 3, 12):  # the first time also imports the detector
        cuts = write_film(tmp_path / "film.mkv", [panning(2, seed) for seed in range(shots)], size=(128, 96))
        tracemalloc.start() if peaks else None
        assert [start for start, _ in scenes_of(tmp_path / "film.mkv")[1:]] == pytest.approx(cuts)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 5 * 128 * 96 * 3  # five frames, of the 450 that were added


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 4, 8])
def test_a_dozen_real_single_shots_that_were_joined_are_parted_again(shared, tmp_path, first):
    def frames(path):
        with av.open(str(path)) as container:
            yield from (frame.to_ndarray(format="rgb24") for frame in islice(container.decode(video=0), 150))

    clips = [path for path in sorted(shared.glob("msvd/YouTubeClips/*")) if not path.name.startswith(MSVD_WITH_CUTS)]
    clips = clips[first : first + 12]
    cuts = write_film(tmp_path / "film.mp4", map(frames, clips))
    starts = [start for start, _ in scenes_of(tmp_path / "film.mp4")]
    found = sum(any(abs(start - cut) <= 0.2 for start in starts) for cut in cuts)
    print(f"{found} of {len(cuts)} cuts, in {len(starts)} scenes")
    assert (len(cuts), found >= 10, len(starts) <= 18) == (11, True, True)
