"""A flow run's name in the UI."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coolname.data import config as word_lists
from prefect.context import FlowRunContext

from reelcap.data.errors import printable
from reelcap.data.paths import listed

# fmt: off
FORM_ADJECTIVES = (
    "Awesome", "Ergonomic", "Fantastic", "Generic", "Gorgeous", "Handcrafted", "Handmade", "Incredible", "Intelligent",
    "Licensed", "Practical", "Refined", "Rustic", "Sleek", "Small", "Tasty", "Unbranded",
)
"""The first words of the names that the UI's form for a custom run suggests, such as Sleek-Otter."""
# fmt: on
FORM_ANIMAL_LETTERS = 6


def run_name() -> str:
    """A name for the current flow run, such as "best on msvd/captions.csv". A name that the user chose is kept."""
    run = FlowRunContext.get()
    assert run and run.flow_run
    if not _is_random_name(run.flow_run.name):
        return run.flow_run.name
    parameters = run.parameters or {}
    return printable(f"{_model_name(parameters)} on {_data_name(parameters)}")[:200]


def _is_random_name(name: str) -> bool:
    """Whether Prefect can have drawn this name. It keeps no record of who named a run, so only the words can tell."""
    adjective, _, animal = name.partition("-")
    if adjective in FORM_ADJECTIVES:
        return animal.istitle() and len(animal) <= FORM_ANIMAL_LETTERS
    return adjective in _words("adj_any") and animal in _words("subj")


def _words(list_name: str) -> set[str]:
    """The words of one of the lists from which Prefect's server draws a name, such as brave-otter."""
    entry: Any = word_lists[list_name]
    return set(entry.get("words", ())).union(*map(_words, entry.get("lists", ())))


def _model_name(parameters: Mapping[str, Any]) -> str:
    """A short name for what a flow with these parameters trains or runs."""
    for parameter in ("sweep", "preset", "model", "run"):
        if parameters.get(parameter):
            return Path(parameters[parameter]).name.removesuffix(".toml")
    return "server" if parameters.get("server") else "pretrained"


def _data_name(parameters: Mapping[str, Any]) -> str:
    """The last two parts of the path of a flow's first caption file or, without any, of its first videos."""
    paths = listed(parameters.get("captions") or parameters.get("videos") or ())
    first = Path(paths[0] if paths else "").absolute()
    return "/".join(first.relative_to(first.anchor).parts[-2:])
