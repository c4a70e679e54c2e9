from reelcap.pipeline.evaluation.score_table import metrics_in, score_rows


def test_each_split_has_the_model_then_its_baselines_then_the_model_without_copies():
    rows = score_rows(
        scores={"val": {"CIDEr": 40.04}, "test": {"METEOR": 30.0, "CIDEr": 50.0}},
        scored_videos={"val": 5, "test": 10},
        baselines={"test": {"constant": {"CIDEr": 9.96}}},
        copies={"val": {"clips": {"a": "b"}, "scores": {}}, "test": {"clips": {"c": "d"}, "scores": {"CIDEr": 45.0}}},
    )
    assert metrics_in(rows) == ["CIDEr", "METEOR"]
    assert [(row.label, row.videos, *row.cells(metrics_in(rows))) for row in rows] == [
        ("val", 5, "40.0", ""),
        ("test", 10, "50.0", "30.0"),
        ("one caption for all", 0, "10.0", ""),
        ("test without copies", 9, "45.0", ""),
    ]
