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
    """The cache policy of a stage's task, which finds a record only while the stage's output is whole.

    Prefect never checks that a recorded output still exists. So the key includes a token that is kept with the
    output, and is replaced whenever that output is not whole: no earlier record is then found.
    """

    stage_of: Callable[..., Stage] = field(kw_only=True)
    """Gives the stage, from those of the task's arguments that it names."""

    def stage(self, arguments: Mapping[str, Any]) -> Stage:
        """The stage that the task runs when it has these arguments."""
        return self.stage_of(**{name: arguments[name] for name in inspect.signature(self.stage_of).parameters})

    def compute_key(
        self, task_ctx: TaskRunContext, inputs: dict[str, Any], flow_parameters: dict[str, Any], **kwargs: Any
    ) -> str | None:
        """The name of Prefect's record of this stage. It is a new name whenever the output is missing or damaged."""
        stage = self.stage(inputs)
        token = stage.folder / ATTEMPT
        records = stage.folder.parents[1] / RECORDS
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
    """The stage that a call of a cached task would run."""
    policy = call.task.cache_policy
    assert isinstance(policy, StagePolicy)
    return policy.stage(call.values())


def literal(name: str) -> str:
    """A run's name with its braces doubled, since Prefect reads it as a format string."""
    return name.replace("{", "{{").replace("}", "}}")
