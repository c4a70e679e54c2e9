"""The flows' parameters, described for the form in the Prefect UI."""

import re
import uuid
from datetime import datetime
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Literal

from prefect.context import FlowRunContext
from pydantic import BeforeValidator, Field, WithJsonSchema

from reelcap.data.errors import printable
from reelcap.data.paths import listed
from reelcap.flows.display.run_log import is_deployed
from reelcap.pipeline.settings.loading import PRESETS, names_in
from reelcap.pipeline.storage import sealed
from reelcap.pipeline.storage.folders import runs_folder

ACCEPT_SINGLE_VALUE = BeforeValidator(lambda given: listed(given) if isinstance(given, str | Path) else given)
"""For a list, in place of which a program may give its one item."""
ACCEPT_PATH = BeforeValidator(lambda given: str(given) if isinstance(given, Path) else given)

PLAIN_BOX = WithJsonSchema({"type": "string"})
"""For an optional path, which the form would otherwise hide behind a choice between a path and nothing."""
EMPTY_IS_NONE = BeforeValidator(lambda given: None if given == "" else given)


def name_or_file(noun: str, folder: Path) -> WithJsonSchema:
    """In the form, a list of the built-in ones beside a box for a path."""
    choices = [{"title": noun, "type": "string", "enum": names_in(folder)}, {"title": "TOML file", "type": "string"}]
    return WithJsonSchema({"anyOf": choices})


Preset = Annotated[
    str,
    ACCEPT_PATH,
    name_or_file("Preset", PRESETS),
    Field(description=f"A preset ({', '.join(names_in(PRESETS))}) or a TOML file's path."),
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
Videos = Annotated[
    Path | None,
    EMPTY_IS_NONE,
    PLAIN_BOX,
    Field(description="The videos' folder. Leave it out if all features were imported."),
]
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
Out = Annotated[
    Path | None,
    EMPTY_IS_NONE,
    PLAIN_BOX,
    Field(description="Where the results go: a path, or a name in the runs folder."),
]
Overrides = Annotated[
    list[str] | None,
    ACCEPT_SINGLE_VALUE,
    Field(description="Changed settings, each KEY=VALUE, such as train.epochs=10."),
]
Cache = Annotated[
    Path | None, EMPTY_IS_NONE, PLAIN_BOX, Field(description="The cache folder. The default is the worker's own.")
]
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
    if out and not is_deployed():
        return out.expanduser().absolute()
    if out and out.name:
        return runs_folder() / out.expanduser()
    return runs_folder() / f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"


def run_name() -> str:
    """Such as "best on msvd/captions.csv". Any name but two words, as Prefect draws them, is the user's own."""
    run = FlowRunContext.get()
    assert run and run.flow_run
    if not re.fullmatch("[a-z]+-[a-z]+|[A-Z][a-z]+-[A-Z][a-z]+", run.flow_run.name):
        return run.flow_run.name
    given = run.parameters or {}
    model = next(
        filter(None, map(given.get, ("sweep", "preset", "model", "run"))),
        "server" if given.get("server") else "pretrained",
    )
    source = next(iter(listed(given.get("captions") or given.get("videos") or ())), "")
    name = f"{Path(model).name.removesuffix('.toml')} on {'/'.join(Path(source).absolute().parts[1:][-2:])}"
    return printable(name)[:200]


def form_signature(signature: Signature) -> Signature:
    """For a deployment's schema. The server takes null for a plain box only if the schema does not name its default."""

    def shown(parameter: Parameter) -> Parameter:
        if PLAIN_BOX not in getattr(parameter.annotation, "__metadata__", ()):
            return parameter
        unnamed = Field(default_factory=lambda: None)
        return parameter.replace(annotation=Annotated[parameter.annotation, unnamed], default=Field())

    return signature.replace(parameters=list(map(shown, signature.parameters.values())))
