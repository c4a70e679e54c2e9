"""Bringing a run in MLflow up to date with a record. This is the only module that imports MLflow."""

import math
import os
import time
from collections.abc import Mapping

from reelcap.flows.tracking.record import PREFECT_URL, Record

# MLflow reads some of these when it is first imported. A user's own values win.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "true")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")  # its own retries spend four minutes on a dead server
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")

from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param, Run, RunTag

KEY = "reelcap.key"
DESCRIPTION = "mlflow.note.content"


class MlflowRuns:
    """The runs of the experiment that the environment names, or else of one called reelcap."""

    def __init__(self, address: str) -> None:
        self._client = MlflowClient(address)
        self._experiment = os.environ.get("MLFLOW_EXPERIMENT_ID") or self._experiment_named(
            os.environ.get("MLFLOW_EXPERIMENT_NAME") or "reelcap"
        )

    def update(self, record: Record) -> None:
        """Send whatever the record's run lacks, and make that run if there is none."""
        found = self._runs_of(record)
        if found:
            run = found[0]
        else:
            run = self._client.create_run(self._experiment, tags={KEY: record.key}, run_name=record.name)
        settings = [Param(key, value) for key, value in record.settings.items() if key not in run.data.params]
        figures = self._new_points(run, record) + _new_scores(run, record)
        if settings or figures:
            self._client.log_batch(run.info.run_id, figures, settings, _tags(run, record), synchronous=True)
        if record.status == run.info.status:
            return
        if record.status == "RUNNING":
            self._client.update_run(run.info.run_id, record.status)
        else:
            self._client.set_terminated(run.info.run_id, record.status)

    def set_aside(self, record: Record) -> None:
        """Leave the record's run as it is from now on, so that the next update makes a new one."""
        for run in self._runs_of(record):
            self._client.delete_tag(run.info.run_id, KEY)

    def _experiment_named(self, name: str) -> str:
        """The id of the experiment of this name, which is made if there is none."""
        if experiment := self._client.get_experiment_by_name(name):
            return experiment.experiment_id
        try:
            return self._client.create_experiment(name)
        except MlflowException:
            if experiment := self._client.get_experiment_by_name(name):  # another job has made it meanwhile
                return experiment.experiment_id
            raise

    def _runs_of(self, record: Record) -> list[Run]:
        """The runs with the record's key, oldest first. There are several only if jobs raced to make one."""
        with_key = f"tags.`{KEY}` = '{record.key}'"
        return self._client.search_runs([self._experiment], with_key, order_by=["attributes.start_time ASC"])

    def _new_points(self, run: Run, record: Record) -> list[Metric]:
        """The points of the record's curves that the run lacks. MLflow would keep a second point for an epoch."""
        points = []
        for name, values in record.curves().items():
            sent = self._client.get_metric_history(run.info.run_id, name) if name in run.data.metrics else []
            new_epochs = values.keys() - {point.step for point in sent}
            points += [_metric(name, values[epoch], epoch) for epoch in sorted(new_epochs)]
        return points


def _tags(run: Run, record: Record) -> list[RunTag]:
    """The record's tags, and its link as the run's description, unless a user has written one."""
    tags = dict(record.tags)
    if run.data.tags.get(DESCRIPTION, "") == _link(run.data.tags):
        tags[DESCRIPTION] = _link(run.data.tags | tags)
    return [RunTag(key, value) for key, value in tags.items() if value]


def _link(tags: Mapping[str, str]) -> str:
    """A link in Markdown to the flow run that these tags name; empty if they have no address."""
    return f"[The run in Prefect]({tags[PREFECT_URL]})" if PREFECT_URL in tags else ""


def _new_scores(run: Run, record: Record) -> list[Metric]:
    """The record's scores that the run lacks or has another value of, under names such as val/CIDEr."""
    scores = []
    for split, values in record.scores.items():
        for metric, value in values.items():
            name = f"{split}/{metric}"
            if not math.isclose(value, run.data.metrics.get(name, math.nan), rel_tol=1e-6):
                scores.append(_metric(name, value, 0))
    return scores


def _metric(name: str, value: float, step: int) -> Metric:
    return Metric(name, value, timestamp=int(1000 * time.time()), step=step)
