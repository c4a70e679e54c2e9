"""Prefect's cache, keyed by what a stage reads and honoured only while the stage's output is whole."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from prefect import Task
from prefect.cache_policies import CachePolicy
from prefect.context import TaskRunContext

from pipeline.cache.files import RECORDS
from pipeline.cache.sealed import Stage, digest_of

T = TypeVar("T", bound=Task)


def stage_policy(stage_of: Callable[..., Stage]) -> CachePolicy:
    """`stage_of` takes some of the task's arguments, by name."""

    def key(context: TaskRunContext, arguments: dict[str, Any]) -> str:
        stage = stage_of(**{name: arguments[name] for name in inspect.signature(stage_of).parameters})
        # A record holds the output's path, so a cache folder that has moved must not find it.
        name = f"{stage.folder.name}-{digest_of(str(stage.folder))[:8]}"
        if not stage.output() and (records := getattr(context.result_store.result_storage, "basepath", None)):
            Path(records, name).unlink(missing_ok=True)
        return name

    return CachePolicy.from_cache_key_fn(key)


def in_cache(task: T, cache: Path, run_name: str) -> T:
    """The task with its records under the cache folder, and with a name for the UI."""
    return task.with_options(result_storage=cache / RECORDS, task_run_name=literal(run_name))  # type: ignore[return-value]


def literal(name: str) -> str:
    """Prefect reads a run's name as a format string."""
    return name.replace("{", "{{").replace("}", "}}")
