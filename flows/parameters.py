"""The flows' parameters, described for the form in the Prefect UI."""

import uuid
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from prefect.context import FlowRunContext
from pydantic import BeforeValidator, Field

from data.paths import listed
from pipeline.cache import sealed
from pipeline.cache.folders import runs_folder

ACCEPT_SINGLE_VALUE = BeforeValidator(lambda given: listed(given) if isinstance(given, str | Path) else given)
"""For a list, in place of which a program may give its one item."""
ACCEPT_PATH = BeforeValidator(lambda given: str(given) if isinstance(given, Path) else given)

Preset = Annotated[
    str, ACCEPT_PATH, Field(description="A preset, such as laptop-sbat, both or best, or a TOML file's path.")
]
RunFolder = Annotated[
    Literal["pretrained"] | Path | None,
    Field(description="The folder of a finished run, or `pretrained` for the captioner that needs none."),
]
ModelName = Annotated[
    str | None,
    ACCEPT_PATH,
    Field(description="Without a run: a model on the Hugging Face hub, in a folder, on the server or in a plug-in."),
]
ModelServer = Annotated[
    str | None,
    Field(description="Without a run: an OpenAI-compatible address. Its key is the worker's REELCAP_SERVER_KEY."),
]
Prompt = Annotated[str | None, Field(description="Without a run: what to ask for.")]
Frames = Annotated[int | None, Field(description="Without a run: the most frames of a clip that the model is shown.")]
Videos = Annotated[Path | None, Field(description="The videos' folder. Leave it out if all features were imported.")]
VideoFolder = Annotated[Path, Field(description="The videos' folder, with its subfolders.")]
Settle = Annotated[
    float,
    Field(ge=0, description="Leave for next time a file changed within this many seconds: it may be half copied."),
]
Captions = Annotated[
    list[Path], ACCEPT_SINGLE_VALUE, Field(description="The caption files. Give all paths in full, as on the worker.")
]
SomeCaptions = Annotated[
    list[Path] | None,
    ACCEPT_SINGLE_VALUE,
    Field(description="Caption files, to take their clips and spans in place of all videos."),
]
_AS_TEXT = BeforeValidator(lambda given: str(given) if type(given) is int else given)
VideoField = Annotated[
    str | None,
    _AS_TEXT,
    Field(description="The caption files' field for the video: a name, a dotted path or a number."),
]
CaptionField = Annotated[str | None, _AS_TEXT, Field(description="The same for the caption.")]
Out = Annotated[Path | None, Field(description="Where the results go: a path, or a name in the runs folder.")]
Overrides = Annotated[
    list[str] | None,
    ACCEPT_SINGLE_VALUE,
    Field(description="Changed settings, each KEY=VALUE, such as train.epochs=10."),
]
Cache = Annotated[Path | None, Field(description="The cache folder. The default is the worker's own.")]
Overwrite = Annotated[bool, Field(description="Replace what else is in the folder under the same names.")]
Plugins = Annotated[
    list[Path] | None,
    ACCEPT_SINGLE_VALUE,
    Field(description="Python files of your own models and extractors, as on the worker."),
]
Redo = Annotated[sealed.Redo | None, Field(description="Run this stage and those after it, whatever the cache holds.")]


def out_folder(out: Path | None) -> Path:
    """The folder given, else a new one under `REELCAP_RUNS` or the user's data folder.

    A deployment's run has no working directory that the user knows of, so a relative name is taken to be there too.
    """
    run = FlowRunContext.get()
    deployed = run and run.flow_run and run.flow_run.deployment_id
    if out and not deployed:
        return out.expanduser().absolute()
    if out and out.name:  # a field left empty in the form arrives as "."
        return runs_folder() / out.expanduser()
    return runs_folder() / f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
