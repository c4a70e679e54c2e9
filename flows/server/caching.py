"""Prefect's cache, keyed by what a stage reads and honoured only while the stage's output is whole.

The sealed folders of `pipeline/storage/sealed.py` are the one authority, and work without Prefect. This is only an
index of them, by which Prefect shows a task as cached, and skips it without taking a worker, a GPU or a Ray node.
"""

import inspect
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prefect import Task
from prefect.cache_policies import CachePolicy
from prefect.context import TaskRunContext
from prefect.results import ResultRecord

from reelcap.flows.execution.handles import Call
from reelcap.flows.server.access import make_private
from reelcap.pipeline.storage.folders import ATTEMPT, RECORDS
from reelcap.pipeline.storage.sealed import Output, Stage, digest_of


@dataclass
class StagePolicy(CachePolicy):
    """Prefect never checks that a recorded output still exists. So the key includes a token that is kept with the
    output, and is replaced whenever that output is not whole: no earlier record is then found.
    """

    stage_of: Callable[..., Stage] = field(kw_only=True)
    """Takes some of the task's arguments, by name."""

    def stage(self, arguments: Mapping[str, Any]) -> Stage:
        return self.stage_of(**{name: arguments[name] for name in inspect.signature(self.stage_of).parameters})

    def compute_key(
        self, task_ctx: TaskRunContext, inputs: dict[str, Any], flow_parameters: dict[str, Any], **kwargs: Any
    ) -> str | None:
        stage = self.stage(inputs)
        token, records = stage.folder / ATTEMPT, stage.folder.parents[1] / RECORDS
        if not make_private(records):
            return None  # A record is a pickle, so none is read. The task runs, and finds its stage if that is done.

        def key() -> str:
            # A record names the output's path and its class's module, so it must not be found once either has moved.
            digest = digest_of(str(stage.folder), Output.__module__, token.read_bytes().hex())
            return f"{stage.folder.name}-{digest[:16]}"

        output = stage.output()
        if not (token.exists() and output and _record_matches(records / key(), output)):
            stage.folder.mkdir(parents=True, exist_ok=True)
            token.write_text(uuid.uuid4().hex)
        return key()


def _record_matches(record: Path, output: Output) -> bool:
    """Whether Prefect's record, if there is one, still gives this output."""
    try:
        return not record.exists() or ResultRecord.deserialize(record.read_bytes()).result == output
    except Exception:  # a damaged pickle may raise anything
        return False


def cached(task: Task[..., Output], run_name: str, cache: Path, **arguments: Any) -> Call[Output]:
    """A call of a stage's task, with its records under the cache folder, and with a name for the UI."""
    named = task.with_options(result_storage=cache / RECORDS, task_run_name=literal(run_name))
    return Call(named, arguments | {"cache": cache})


def stage_of(call: Call[Output]) -> Stage:
    policy = call.task.cache_policy
    assert isinstance(policy, StagePolicy)
    return policy.stage(call.values())


def literal(name: str) -> str:
    """Prefect reads a run's name as a format string."""
    return name.replace("{", "{{").replace("}", "}}")
