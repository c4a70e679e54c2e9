import pytest
import webvtt
from rich.cells import cell_len

from reelcap.pipeline.library.subtitles import subtitles


def cues_of(*cues):
    return [(cue.start, cue.end, cue.lines) for cue in webvtt.from_string(subtitles(cues, "vtt"))]


def test_captions_stay_text():
    cues = [(3599.9996, 3661.5, "<script>a & b\n\n00:00 --> {\\an8}")]
    assert (
        subtitles(cues, "vtt")
        == "WEBVTT\n\n01:00:00.000 --> 01:01:01.500\n&lt;script&gt;a &amp; b 00:00 --&gt; {\\an8}\n"
    )
    assert subtitles(cues, "srt") == "1\n01:00:00,000 --> 01:01:01,500\n‹script›a & b 00:00 --› (\\an8)\n"


def test_equal_neighbours_are_joined():
    assert cues_of((0, 1, "a"), (1, 2, "a"), (2, 3, "b"), (3, 4, "a"), (5, 6, "a")) == [
        ("00:00:00.000", "00:00:02.000", ["a"]),
        ("00:00:02.000", "00:00:03.000", ["b"]),
        ("00:00:03.000", "00:00:04.000", ["a"]),
        ("00:00:05.000", "00:00:06.000", ["a"]),
    ]


def test_two_lines_are_of_about_one_length():
    [(*_, lines)] = cues_of((0, 1, "A woman in a red apron slices an onion slowly."))
    assert lines == ["A woman in a red apron", "slices an onion slowly."]


@pytest.mark.parametrize(
    ("text", "between"),
    [
        ("Zwei Hunde laufen über die Wiese, und ein Kind lacht. " * 4, " "),
        ("一只风筝飞过田野，「孩子们」在笑。コーヒー" * 5, ""),
    ],
)
def test_a_long_caption_is_shown_in_turns_and_loses_nothing(text, between):
    cues = cues_of((10, 20, text))
    lines = [line for *_, its_lines in cues for line in its_lines]
    assert between.join(lines) == text.strip()
    assert (max(len(its_lines) for *_, its_lines in cues), max(map(cell_len, lines)) <= 42) == (2, True)
    assert not any(line[0] in "，。」ー" or line[-1] == "「" for line in lines)
    assert [start for start, *_ in cues] == ["00:00:10.000", *(end for _, end, _ in cues[:-1])]
    assert cues[-1][1] == "00:00:20.000"
