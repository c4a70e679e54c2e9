"""The deployments on a work pool, with the real server on PostgreSQL and Redis."""

import json
import re
import socket
from types import SimpleNamespace

import pytest

from tests.support.browser import chromium_page, sign_in
from tests.support.compose_stack import compose_stack
from tests.support.services import eventually, finished
from tests.support.strangers import require_closed_to_strangers
from tests.support.tiny_dataset import FOUR_GROUPS, HOSTILE
from tests.support.user import PREFECT, user_environment

pytestmark = pytest.mark.slow
FLOWS = ["end-to-end", "extract", "train", "evaluate", "caption", "sweep"]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    environment = user_environment(folder)
    with compose_stack(environment, folder) as stack:
        yield SimpleNamespace(**vars(stack), worker=stack.services["worker"], folder=folder, environment=environment)


@pytest.fixture(scope="module")
def parameters(dataset):
    paths = {"preset": str(dataset.preset), "videos": str(dataset.videos), "captions": [str(dataset.captions)]}
    return paths | {"overrides": [FOUR_GROUPS]}


def completed(stack, run):
    state = stack.api.final_state(run, stack.worker)
    assert state["type"] == "COMPLETED", stack.worker.output
    return run


@pytest.fixture(scope="module")
def first(stack, parameters):
    command = [PREFECT, "deployment", "run", "end-to-end/reelcap", "--params", json.dumps(parameters)]
    client = {"PREFECT_API_URL": stack.api.url, "PREFECT_API_AUTH_STRING": stack.api.password}
    output = finished(command, stack.environment | client, stack.folder)
    run = completed(stack, re.search(r"UUID: (\S+)", output)[1])
    (out,) = (stack.folder / "runs").iterdir()
    return SimpleNamespace(run=run, out=out)


def test_the_worker_registers_six_deployments_with_every_parameter_described(stack):
    deployments = stack.api.deployments()
    assert sorted(deployments) == sorted(f"{flow}/reelcap" for flow in FLOWS)
    for deployment in deployments.values():
        fields = deployment["parameter_openapi_schema"]["properties"]
        assert len(fields) >= 5
        assert all(field.get("description") for field in fields.values()), fields


def test_a_triggered_run_leaves_its_scores_in_a_new_folder_and_in_the_ui(stack, first):
    metrics, artifacts = json.loads((first.out / "metrics.json").read_text()), stack.api.artifacts(first.run)
    assert metrics["videos"]["test"]["scored"] == 2
    assert f"| test | 2 of 2 | {metrics['test']['BLEU-1']:.1f} |" in artifacts["scores-sbat"]["data"]
    assert artifacts["progress-extract"]["data"] == artifacts["progress-train-sbat"]["data"] == 100


def test_the_log_tells_the_story_of_a_run_that_is_named_and_recorded(stack, first):
    log = eventually(lambda: "Completed" in (text := stack.api.log(first.run)) and text, stack.worker)
    for line in ("To extract: 12 of 12", "extract: done in", "epoch 8 of 8: loss", "test split: BLEU-1", first.out):
        assert str(line) in log
    assert log.count("Finished in state") == 1 and f"/v2/runs/flow-run/{first.run}" in stack.worker.log.read_text()
    name = stack.api.get(f"/flow_runs/{first.run}")["name"]
    assert re.fullmatch(r"tiny on dataset\d/captions\.csv", name)
    assert json.loads((first.out / "provenance.json").read_text())["flow_run"] == {"id": first.run, "name": name}


def test_bad_input_is_one_message_in_the_forms_words(stack, parameters):
    run = stack.api.trigger(
        "end-to-end/reelcap", **parameters | {"videos": None, "out": None, "overrides": ["steps=5"]}
    )
    state = stack.api.final_state(run, stack.worker)
    assert state["type"] == "FAILED" and "`videos`" in state["message"] and "--videos" not in state["message"]
    log = eventually(lambda: "Failed" in (text := stack.api.log(run)) and text, stack.worker)
    assert "Traceback" not in log and len(log.splitlines()) < 15, log


def test_the_server_and_redis_want_passwords_that_no_log_or_command_line_holds(stack, first):
    require_closed_to_strangers(stack.api)
    with socket.create_connection(("127.0.0.1", stack.redis_port)) as redis:
        redis.sendall(b"DBSIZE\r\n")
        assert redis.recv(100).startswith(b"-NOAUTH")
    assert re.fullmatch("reelcap:[0-9a-f]{32}", stack.api.password)
    assert (stack.folder / "secrets/password").stat().st_mode & 0o777 == 0o600
    for name, service in stack.services.items():
        assert not service.exposes(stack.api.password[8:]) and not service.exposes(stack.stores_password), name


def test_the_graph_has_the_real_edges(stack, first):
    tasks = stack.api.finished_tasks(first.run, 15)
    names = {task["id"]: name for name, task in tasks.items()}

    def before(name):
        return {names[edge["id"]] for edges in tasks[name]["task_inputs"].values() for edge in edges}

    assert before("plan") == {"check dataset"}
    assert before("extract 3/4") == {"plan"}
    assert before("features log-mel x4") == {"plan", *(f"extract {number}/4" for number in (1, 2, 3, 4))}
    assert before("join") == {"check dataset", "features log-mel x4", "features frame-difference x4"}
    assert before("predict sbat") == {"join", "train sbat"}
    assert before("score sbat") == {"join", "predict sbat"}


def test_a_second_trigger_extracts_nothing_and_shows_cached_tasks(stack, first, parameters):
    run = completed(stack, stack.api.trigger("end-to-end/reelcap", **parameters))
    states = {name: task["state_name"] for name, task in stack.api.finished_tasks(run, 10).items()}
    assert {name for name, state in states.items() if state == "Cached"} == {"train sbat", "predict sbat", "score sbat"}
    assert not [name for name in states if name.startswith("extract")]


def test_the_browser_shows_the_graph_and_the_artifacts_with_captions_as_text(stack, first):
    stack.api.finished_tasks(first.run, 15)
    ui, artifacts = stack.api.url.removesuffix("api") + "v2", stack.api.artifacts(first.run)
    with chromium_page() as page:
        page.goto(ui)
        sign_in(page, stack.api.password)
        page.wait_for_url("**/dashboard*")
        with page.expect_response(lambda response: "/graph-v2" in response.url and response.ok) as graph:
            page.goto(f"{ui}/runs/flow-run/{first.run}")
        assert {"plan", "train sbat", "report sbat"} <= {node["label"] for _, node in graph.value.json()["nodes"]}
        page.locator("canvas").first.wait_for()
        page.get_by_role("tab", name="Artifacts").click()
        for key in ("scores-sbat", "captions-sbat", "curves-sbat", "progress-extract"):
            page.get_by_text(key, exact=True).first.wait_for()

        page.goto(f"{ui}/artifacts/artifact/{artifacts['captions-sbat']['id']}")
        page.get_by_text(f"A reference: {HOSTILE}").wait_for()
        page.wait_for_function("document.querySelector('img[src^=\"data:image/jpeg\"]')?.naturalWidth > 300")
        assert page.locator("img[src=x], img[src=y]").count() == 0
        page.goto(f"{ui}/artifacts/artifact/{artifacts['curves-sbat']['id']}")
        page.wait_for_function("document.querySelector('img[src^=\"data:image/svg\"]')?.naturalWidth > 500")


def test_the_caption_deployment_captions_what_it_can_and_lists_what_failed(stack, first, dataset):
    (broken := stack.folder / "broken.mp4").write_text("not a video")
    videos, out = [str(dataset.videos / "clip10.mp4"), str(broken)], stack.folder / "runs" / "captioned"
    run = completed(stack, stack.api.trigger("caption/reelcap", run=str(first.out), videos=videos, out=out.name))
    expected = json.loads((first.out / "predictions.json").read_text())[0]["caption"]
    (row,) = json.loads((out / "captions.json").read_text())
    assert (row["video"], row["caption"], row["model"].split()[0]) == (videos[0], expected, "sbat")
    assert "broken.mp4" in stack.api.artifacts(run)["failed-videos"]["data"]


def test_cancelling_a_run_ends_its_processes_and_leaves_its_curve_and_how_to_resume(stack, parameters):
    endless = parameters | {"overrides": ["train.epochs=1000000", "steps=3"]}  # new features, so it has decoders
    idle = set(stack.worker.family("flow"))
    run = stack.api.trigger("end-to-end/reelcap", **endless)
    eventually(lambda: stack.worker.family("decode_worker"), stack.worker)
    first_curve = eventually(lambda: stack.api.artifacts(run).get("curves-sbat"), stack.worker)["data"]
    eventually(lambda: stack.api.artifacts(run)["curves-sbat"]["data"] != first_curve, stack.worker)
    stack.api.post(f"/flow_runs/{run}/set_state", state={"type": "CANCELLING"})  # what the UI's button does
    assert stack.api.final_state(run, stack.worker)["type"] == "CANCELLED"
    eventually(lambda: set(stack.worker.family("flow")) <= idle and not stack.worker.family("decode"), stack.worker)
    log = eventually(lambda: "To resume" in (text := stack.api.log(run)) and text, stack.worker)
    assert "does not answer" not in log and "Traceback" not in log and "curves-sbat" in stack.api.artifacts(run)
