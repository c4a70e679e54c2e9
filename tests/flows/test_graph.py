"""What Prefect records of a run: the graph's edges, and which tasks its cache served."""

import pytest

from reelcap.flows.main import end_to_end
from tests.support.services import Api
from tests.support.tiny_dataset import FOUR_GROUPS

TWO_MODELS = """
base = "tiny.toml"
steps = 3
train.epochs = 1
models.a = { model = "sbat", step2.epochs = 1 }
models.b = { model = "tdam", streams.sound = "" }
"""


@pytest.fixture
def recorded(tiny, prefect_api, tmp_path):
    (preset := tiny.captions.with_name("two.toml")).write_text(TWO_MODELS)

    def run(task_count):
        arguments = preset, tiny.captions, tiny.videos, tmp_path / "two", FOUR_GROUPS, tiny.cache
        state, api = end_to_end(*arguments, return_state=True), Api(prefect_api)
        state.result()
        return api.finished_task_runs(str(state.state_details.flow_run_id), task_count)

    return run


@pytest.mark.slow
def test_the_graph_has_every_true_edge_and_no_other_and_a_repeat_is_served_by_prefects_cache(recorded):
    tasks = recorded(22)
    names = {task["id"]: task["name"] for task in tasks}
    edges = sorted(
        (task["name"], sorted(names[edge["id"]] for edges in task["task_inputs"].values() for edge in edges))
        for task in tasks
    )
    groups, motion, sound = (
        [f"extract {n}/4" for n in (1, 2, 3, 4)],
        "features frame-difference x3",
        "features log-mel x3",
    )
    assert edges == [
        ("check dataset", []),
        ("estimate", ["plan"]),
        *((group, ["plan"]) for group in groups),
        (motion, [*groups, "plan"]),
        (sound, [*groups, "plan"]),
        ("join", ["check dataset", motion]),
        ("join", ["check dataset", motion, sound]),
        ("plan", ["check dataset"]),
        ("predict a", ["join", "step 2 a"]),
        ("predict b", ["join", "train b"]),
        ("report a", ["join", "predict a", "score a", "step 2 a"]),
        ("report b", ["join", "predict b", "score b", "train b"]),
        ("save a", ["step 2 a", "train a"]),
        ("save b", ["train b"]),
        ("score a", ["join", "predict a"]),
        ("score b", ["join", "predict b"]),
        ("step 2 a", ["join", "train a"]),
        ("train a", ["join"]),
        ("train b", ["join"]),
    ]
    cached = {task["name"] for task in recorded(17) if task["state_name"] == "Cached"}
    assert cached == {"train a", "train b", "step 2 a", "predict a", "predict b", "score a", "score b"}
