"""The deployments that `reelcap serve` offers. prefect.yaml offers the same on a work pool."""

from datetime import timedelta
from typing import Any

from prefect import Flow
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.types.entrypoint import EntrypointType

from reelcap.flows.caption import caption
from reelcap.flows.main import end_to_end, evaluate, extract, train
from reelcap.flows.sweep import sweep

NAME = "reelcap"
SETTLE_SECONDS = 60.0
FLOWS: list[Flow] = [end_to_end, extract, train, evaluate, caption, sweep]


def deployments() -> list[RunnerDeployment]:
    """A deployment of each flow. That of `extract` leaves alone the files that may still be being copied."""
    return [
        _deployment(flow, NAME, parameters={"settle_seconds": SETTLE_SECONDS} if flow is extract else {})
        for flow in FLOWS
    ]


def watching(flow: Flow, parameters: dict[str, object], every: timedelta) -> RunnerDeployment:
    """A deployment of `extract` or `caption` on a schedule. A scan is skipped if the previous one is still running."""
    return _deployment(
        flow,
        "watch",
        parameters=parameters | {"settle_seconds": SETTLE_SECONDS},
        interval=every,
        concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
    )


def _deployment(flow: Flow, name: str, **options: Any) -> RunnerDeployment:
    """A deployment that names its flow by module, so that a run imports the installed Reelcap from any folder."""
    deployment = flow.to_deployment(name, entrypoint_type=EntrypointType.MODULE_PATH, **options)
    assert isinstance(deployment, RunnerDeployment)  # it is a coroutine only in asynchronous code
    return deployment
