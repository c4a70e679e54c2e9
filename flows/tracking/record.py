"""What MLflow is told of one model: its settings, its figures, and the flow run that made it. Nothing else is sent."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from prefect.context import FlowRunContext
from prefect.settings import get_current_settings

from reelcap.data.errors import printable
from reelcap.flows.display.run_log import watched
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.runs.stages import train_stage
from reelcap.pipeline.settings.keys import flatten, has_rule, keyed
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.settings.rules import Rule
from reelcap.pipeline.storage.sealed import digest_of

Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]
SplitScores = Mapping[str, Mapping[str, float]]
"""Scores by split and metric."""
PREFECT_URL = "prefect.url"


@dataclass(frozen=True, kw_only=True)
class Record:
    """All that is known so far of one model's run. Sending it again changes nothing."""

    key: str
    """The digest of its data and its settings, by which its MLflow run is found again."""
    name: str
    settings: Mapping[str, str]
    tags: Mapping[str, str]
    status: Status = "RUNNING"
    epochs: Sequence[Mapping[str, Any]] = ()
    """As in history.json."""
    scores: SplitScores = field(default_factory=dict)

    @classmethod
    def of(cls, model: str, settings: Settings, corpus: Corpus, cache: Path) -> "Record":
        """The record of a run that has no figures yet. `model` is the model's name in its recipe or sweep."""
        values = _settings_that_count(settings)
        training = train_stage(settings, corpus, cache).folder.name
        # Training's key covers the files that settings name, wherever they are.
        without_paths = {key: value for key, value in values.items() if not has_rule(key, Rule.PATH)}
        tags = _flow_run_tags()
        folder = Path(tags.get("reelcap.out", "")).name
        return cls(
            key=digest_of(training, corpus.digests["test"], keyed(without_paths))[:24],
            name=printable(f"{folder}: {model}" if folder else model)[:250],
            settings={_allowed_name(key): printable(str(value)) for key, value in values.items()},
            tags=tags,
        )

    def curves(self) -> dict[str, dict[int, float]]:
        """Each figure's value by epoch, under a name such as step1/val_cider."""
        curves: dict[str, dict[int, float]] = {}
        for epoch in self.epochs:
            phase = epoch["stage"].replace(" ", "")
            for figure in epoch.keys() - {"stage", "epoch"}:
                curves.setdefault(f"{phase}/{figure}", {})[epoch["epoch"]] = epoch[figure]
        return curves


def _settings_that_count(settings: Settings) -> dict[str, object]:
    """The settings that make a run what it is, by dotted key. Those that may differ when it resumes are left out."""
    streams = {role: name for role, name in settings.streams.items() if name}
    values = flatten(replace(settings.effective(), streams=streams).as_tables())
    return {key: value for key, value in values if not has_rule(key, Rule.SAME_RUN)}


def _allowed_name(key: str) -> str:
    """A setting's key without the characters that MLflow refuses, as in extract.weights.hf:NAME@REVISION."""
    return re.sub(r"[^\w.-]", "_", key)[:250]


def _flow_run_tags() -> dict[str, str]:
    """Tags for the current flow run, if there is one: its id, its `out`, and its address if its server has a UI."""
    run = FlowRunContext.get()
    if not (run and run.flow_run):
        return {}
    tags = {"prefect.flow_run": str(run.flow_run.id)}
    if out := (run.parameters or {}).get("out"):
        tags["reelcap.out"] = printable(str(out))
    ui_url = get_current_settings().ui_url
    if watched() and ui_url:
        tags[PREFECT_URL] = f"{ui_url}/runs/flow-run/{run.flow_run.id}"
    return tags
