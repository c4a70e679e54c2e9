import pytest

from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.errors import InputError
from reelcap.data.settings import DataSettings


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def srt(*texts, seconds=2):
    times = [f"00:00:{seconds * at:02},000" for at in range(len(texts) + 1)]
    return "".join(f"{at + 1}\n{times[at]} --> {times[at + 1]}\n{text}\n\n" for at, text in enumerate(texts))


def read(folder, files, given=None, **settings):
    """The captions by video, and the notes."""
    write(folder, files)
    dataset = load_dataset(given or [folder], folder, settings=DataSettings(spans=False, **settings))
    return {clip.id: list(clip.captions) for clip in dataset.clips.values() if clip.path}, " ".join(dataset.notes)


def youtube(lines, form):
    """Each line comes word by word under the last, and then stands alone for 10 ms."""
    cues, point = [], "." if form == "vtt" else ","
    for at, (above, line) in enumerate(zip([" " * (form == "vtt"), *lines], lines, strict=False)):
        timed = line.replace(" ", f"<00:00:{at:02}.500><c> ") if form == "vtt" else line
        cues += [
            (f"{at:02}.000", f"{at:02}.990", f"{above}\n{timed}"),
            (f"{at:02}.990", f"{at + 1:02}.000", f"{line}\n "),
        ]
    blocks = (
        f"{number}\n00:00:{start.replace('.', point)} --> 00:00:{end.replace('.', point)}\n{text}\n\n"
        for number, (start, end, text) in enumerate(cues, start=1)
    )
    return "WEBVTT\nKind: captions\n\n" * (form == "vtt") + "".join(blocks)


@pytest.mark.parametrize("form", ["vtt", "srt"])
@pytest.mark.parametrize("lines", [["we begin", "[Music]", "[Music]", "and end here"], ["only this"]])
def test_youtubes_rolling_subtitles_give_each_line_once_at_its_time(tmp_path, lines, form):
    write(tmp_path, {f"a.en.{form}": youtube(lines, form)})
    clips = load_dataset([tmp_path], None).clips.values()
    assert [(clip.span, *clip.captions) for clip in clips] == [((at, at + 0.99), one) for at, one in enumerate(lines)]


@pytest.mark.parametrize(
    ("cues", "captions"),
    [
        (["one", "one\ntwo", "one\ntwo\nthree", "two\nthree\nfour"], ["one", "two", "three", "four"]),
        (["a dog runs", "a dog runs", "a dog runs"], ["a dog runs"] * 3),
        (["no", "no\nnot yet", "a", "b", "c"], ["no", "no not yet", "a", "b", "c"]),
        (["3, 2, 1, 0, go", "in 1969, at 20:17 on July 20, they land"], None),
        (["Federer wins 6-4, 3-6, 7-5"], None),
    ],
)
def test_only_cues_that_roll_lose_their_repeats(tmp_path, cues, captions):
    assert read(tmp_path, {"a.mp4": "", "a.srt": srt(*cues)})[0] == {"a": captions or cues}


@pytest.mark.parametrize(
    "readings",
    [
        '<font size="28">SrtCnt : 1, DiffTime : 33ms\n2022-01-01 12:00:00,000\n[iso : 100] [shutter : 1/500.0] '
        "[fnum : 280] [ev : 0] [ct : 5500] [color_md : default] [focal_len : 240] [latitude: 1.5]</font>",
        "HOME(149.0251,-20.2532) 2017.08.05 14:11:51\nGPS(149.0251,-20.2533,16) BAROMETER:1.9\nISO:100 Shutter:60",
        "F/2.8, SS 141.87, ISO 110, EV 0, DZOOM 1.000, GPS (8.1, 50.2, 19), D 1.20m, H 0.00m, H.S 0.00m/s, V.S 0.00m/s",
        "ISO:100 Shutter:60 EV:0 Fnum:F2.2",
        "2024/05/01 10:00:0{} 45 km/h",
        "signal:4 ch:1 flightTime:0 uavBat:16.1V glsBat:15.9V uavBatCells:4 glsBatCells:4 delay:27ms bitrate:25.4Mbps",
    ],
)
def test_telemetry_is_no_caption(tmp_path, readings):
    files = {"a.MP4": "", "a.SRT": srt(*map(readings.format, range(3))), "b.mp4": "", "b.srt": srt("a dog runs")}
    captions, notes = read(tmp_path, files)
    assert captions == {"b": ["a dog runs"]} and "telemetry, not read (1): a.SRT" in notes
    assert read(tmp_path, {"a.en.vtt": "WEBVTT\n\n00:00.000 --> 00:01.000\nfields"})[0]["a"] == ["fields"]
    with pytest.raises(InputError, match="telemetry, and no captions"):
        read(tmp_path, {}, [tmp_path / "a.SRT"])


LANGUAGES = {
    **dict.fromkeys(["a.mp4", "b.mkv", "c.fr.mp4", "d.mp4"], ""),
    **{name: srt("English") for name in ("a.eng.srt", "b.mkv.en_US.srt", "c.fr.en.sdh.srt", "d.en-GB.hi.srt")},
    **{name: srt("German") for name in ("a.de.srt", "b.ger.srt", "c.fr.deu.srt", "d.German.srt")},
}


@pytest.mark.parametrize("one_by_one", [False, True])
def test_one_language_is_used_for_all_and_can_be_chosen(tmp_path, one_by_one):
    given = [tmp_path / name for name in LANGUAGES if name.endswith("srt") and one_by_one]
    captions, notes = read(tmp_path, LANGUAGES, given)
    assert captions == {video: ["English"] for video in ("a", "b", "c.fr", "d")}
    assert "not those in de. To choose another language, add --set data.language=de." in notes
    assert read(tmp_path, {}, given, language="de")[0] == {video: ["German"] for video in captions}
    with pytest.raises(InputError, match="'ja', and the subtitles are in en, de"):
        read(tmp_path, {}, given, language="ja")


def test_the_commonest_language_is_used_and_its_fullest_file(tmp_path):
    files = {"a.mp4": "", "b.mp4": "", "c.mp4": "", "c.en.srt": srt("English"), "a.hi.forced.srt": srt("signs")}
    captions, _ = read(tmp_path, files | {"a.hi.srt": srt("Hindi"), "b.hin.srt": srt("Hindi"), "b.old.srt": srt("x")})
    assert captions == {"a": ["Hindi"], "b": ["Hindi"]}


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("**Scene:**\nA dog runs.\n\n**Camera:**\nIt pans.\n", 1),
        ("## Scene\n\na dog runs\n", 1),
        ("A dog runs. It is brown.\r\n\r\nThe camera pans.", 1),
        ("A dog runs.\n\nThe camera pans.", 1),
        ("A dog runs over\na lawn.\n \nThe camera\npans.", 1),
        ("A dog runs.\nA dog is running.\n\n\n", 2),
        ("A dog runs.\nA dog is running.\n\nA pet plays.", 3),
        ("\na dog runs\n\na dog is running\n", 2),
        ("Mr. Bean cooks.\na chef is cooking\n\nSomeone fries food", 3),
        ("0 1##A dog runs.\n\n1 2##It stops.", 2),
    ],
)
def test_paragraphs_are_one_caption_and_lines_are_several(tmp_path, text, count):
    captions, notes = read(tmp_path, {"a.mp4": "", "a.txt": text})
    assert len(captions["a"]) == count and ("paragraphs is taken for one" in notes) == (count == 1)
    assert count > 1 or captions["a"] == [" ".join(text.split())]


def test_paragraphs_over_the_limit_are_cut_at_a_sentence(tmp_path):
    captions, notes = read(tmp_path, {"a.mp4": "", "a.txt": "A dog runs far. " * 100 + "\n\n" + "It sits up. " * 100})
    assert captions["a"] == ["A dog runs far. " * 100 + "It sits up. " * 32 + "It sits up."] and "are cut" in notes


@pytest.mark.parametrize(
    ("right", "other", "language"),
    [("a.en.srt", "a.reelcap.srt", ""), ("a.srt", "a.en.srt", ""), ("a.zh-Hant.srt", "a.zh-Hans.srt", "zh_Hant")],
)
def test_of_a_videos_two_subtitles_one_is_read(tmp_path, right, other, language):
    files = {"a.mp4": "", right: srt("right"), other: srt("wrong")}
    for given in ([tmp_path], [tmp_path / other, tmp_path / right]):
        assert read(tmp_path, files, given, language=language)[0] == {"a": ["right"]}


PAIR = {"videos/b.mp4": "", "videos/dog.mp4": "", "videos.txt": "videos/b.mp4\nvideos/dog.mp4\n"}
PAIRED = {"videos/b": ["# 1 hit, played live"], "videos/dog": ["dog running"]}


@pytest.mark.parametrize(
    "given", [["prompts.txt", "videos.txt"], ["videos.txt", "prompts.txt"], ["prompts.txt"], ["."]]
)
@pytest.mark.parametrize("between", ["\n", "\r\n\r\n"])
def test_prompts_go_with_videos_line_by_line(tmp_path, given, between):
    files = PAIR | {"prompts.txt": between.join(["# 1 hit, played live", "dog running"])}
    assert read(tmp_path, files, [tmp_path / name for name in given])[0] == PAIRED


@pytest.mark.parametrize("prompts", [["a cat", "a dog"], ["cat,indoors", "[VISUAL] 一只狗"], ["a sits", "b runs"]])
def test_prompts_may_look_like_other_forms(tmp_path, prompts):
    files = {"a.mp4": "", "b.mp4": "", "videos.txt": "a.mp4\nb.mp4", "Prompts.TXT": "\n".join(prompts)}
    captions, notes = read(tmp_path, files, [tmp_path / "Prompts.TXT"])
    assert captions == {"a": prompts[:1], "b": prompts[1:]} and "passed over" not in notes


def test_lists_of_any_names_are_paired_only_if_they_fit(tmp_path):
    given = [tmp_path / "said.txt", tmp_path / "videos.txt"]
    assert read(tmp_path, PAIR | {"said.txt": "\nit runs\n"}, given)[0] == {"videos/dog": ["it runs"]}
    with pytest.raises(InputError, match=r"said\.txt has 3 lines and .*videos\.txt has 2"):
        read(tmp_path, {"said.txt": "one\ntwo\nthree"}, given)
    with_ids = {"captions.txt": "# Mine\ndog.mp4 it runs\nb.mp4 a song"}
    assert read(tmp_path, with_ids, [tmp_path / "captions.txt"])[0] == {"dog": ["it runs"], "b": ["a song"]}


def test_what_a_folder_holds_besides_videos_is_counted_and_a_nass_own_is_skipped(tmp_path):
    kept = ("@eaDir/a.mp4/SYNOPHOTO_FILM_M.mp4", "#recycle/b.mp4", "x/#snapshot/a.mp4", "$Recycle.Bin/S-1/$R1.mp4")
    files = dict.fromkeys([*kept, "a.MOD", "b.TOD", "a.MOI", "b.moi", "c.braw", ".DS_Store"], "")
    captions, notes = read(tmp_path, files | dict.fromkeys(["a.txt", "b.txt", "#recycle/b.txt"], "a dog"))
    assert captions == {"a": ["a dog"], "b": ["a dog"]}
    assert "not videos, passed over (3): 2 .moi, 1 .braw." in notes
    assert "keeps for itself, passed over: #recycle, #snapshot, $Recycle.Bin, @eaDir." in notes
