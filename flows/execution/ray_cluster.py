"""Running tasks on a Ray cluster, whose nodes have Reelcap installed and share the videos and the cache folder."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from prefect.futures import PrefectFuture, as_completed
from prefect.settings import get_current_settings

from reelcap.data.errors import InputError
from reelcap.flows.execution.handles import Call, Handle, OnError, collect
from reelcap.flows.execution.pool import ATTEMPTS
from reelcap.pipeline.devices.resources import SHARERS
from reelcap.pipeline.log import log


def run_on_ray(
    calls: Sequence[Call], address: str, device: str, jobs: int, on_result: Callable[[Any], None], on_error: OnError
) -> list[Handle]:
    """Run the calls on a Ray cluster, and give their results in order. Ray itself retries a killed worker's task."""
    with _connected(address), ExitStack() as stack:
        import ray
        from prefect_ray import RayTaskRunner
        from prefect_ray.context import remote_options

        nodes = [node for node in ray.nodes() if node["Alive"]]
        runner = stack.enter_context(RayTaskRunner())
        _require_reachable_server({node["NodeManagerAddress"] for node in nodes})
        options = task_resources([node["Resources"] for node in nodes], device, jobs)
        on_gpu = "num_gpus" in options
        gpu = "a GPU" if on_gpu else "no GPU"
        log.info(f"On Ray, each task gets {gpu} and {options['num_cpus']:g} cores.")
        with remote_options(**options, **_worker_options(nodes, on_gpu), max_retries=ATTEMPTS):
            # Unquoted, since a quote does not survive the trip. Nothing large that is sent here is a dataclass.
            futures = [runner.submit(call.task, call.values(), call.wait_for()) for call in calls]
        positions = {future.task_run_id: position for position, future in enumerate(futures)}
        outcomes = ((positions[future.task_run_id], partial(_result_of, future)) for future in as_completed(futures))
        return collect(outcomes, on_result, on_error)


def _result_of(future: PrefectFuture) -> Handle:
    return Handle(future.result(), future.task_run_id)


def _worker_options(nodes: Sequence[dict[str, Any]], on_gpu: bool) -> dict[str, Any]:
    """Ray's options for a task's process: a new one for each task on a GPU, and else one that keeps its networks.

    CUDA reads its GPU once a process, so a worker that was kept would stay on its first whatever Ray allots it.
    """
    if not on_gpu:
        return {"max_calls": 0}
    most_gpus = int(max(node["Resources"].get("GPU", 1) for node in nodes))
    return {"max_calls": 1, "runtime_env": {"env_vars": {SHARERS: str(most_gpus)}}}


@contextmanager
def cluster_gpus(address: str, device: str) -> Iterator[int]:
    """How many GPUs tasks would be spread over. The connection is kept during the block."""
    with _connected(address):
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        on_gpus = "num_gpus" in task_resources(nodes, device, 0)
        yield int(sum(node.get("GPU", 0) for node in nodes)) if on_gpus else 0


def task_resources(nodes: Sequence[dict[str, float]], device: str, jobs: int) -> dict[str, float]:
    """What each task asks Ray for: one GPU and its share of a node's cores.

    Without GPUs it is the smallest node's cores, shared among `jobs`.
    """
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"On Ray the device is auto, cpu or cuda, not {device}: the cluster chooses the GPU.")
    with_gpus = [node for node in nodes if node.get("GPU")]
    if device == "cuda" or (device == "auto" and with_gpus):
        shares = [node.get("CPU", 0) // node["GPU"] for node in with_gpus]
        return {"num_gpus": 1, "num_cpus": min(shares, default=1)}  # a cluster that scales may have no GPU yet
    cores = min((node["CPU"] for node in nodes if node.get("CPU")), default=1)
    return {"num_cpus": max(1, cores // max(jobs, 1))}


@contextmanager
def _connected(address: str) -> Iterator[None]:
    """Be connected to the Ray cluster during the block. A connection that was there before is left open."""
    try:
        import prefect_ray  # noqa: F401
        import ray
    except ImportError:
        raise InputError("machine.ray_address needs Ray. In Reelcap's checkout, run: pip install '.[ray]'") from None
    with ExitStack() as stack:
        if not ray.is_initialized():
            try:
                with chdir("/"):  # Ray puts our working directory on sys.path, where a file could hide a library
                    ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"machine.ray_address: cannot join a Ray cluster at {address}. {error}") from None
            stack.callback(ray.shutdown)  # which also ends our tasks, if the run is failing or cancelled
        yield


def _require_reachable_server(hosts: set[str]) -> None:
    """Refuse a cluster of several machines if Prefect's server listens only on this one."""
    server = urlsplit(get_current_settings().api.url or "").hostname or ""
    if len(hosts) > 1 and (server == "localhost" or server.startswith("127.")):
        raise InputError(
            f"The Ray cluster has {len(hosts)} machines, and Prefect's server listens only on this one. "
            "Set PREFECT_API_URL to a server that all of them can reach, such as that of `reelcap serve --host`."
        )
