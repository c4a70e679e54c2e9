"""The flows' parameters, described for the form in the Prefect UI."""

import os
import uuid
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, Literal

from prefect.runtime import flow_run
from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from reelcap.data.addresses import Address, Location, location
from reelcap.data.paths import listed
from reelcap.flows.display.run_log import is_deployed
from reelcap.pipeline.settings.loading import PRESETS, names_in
from reelcap.pipeline.storage import sealed
from reelcap.pipeline.storage.folders import runs_folder

ACCEPT_SINGLE_VALUE = BeforeValidator(lambda value: listed(value) if isinstance(value, str | Path) else value)
"""Lets a program give one item in place of a list."""
ACCEPT_PATH = BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)
"""Lets a program give a `Path` in place of text."""
ACCEPT_NUMBER = BeforeValidator(lambda value: str(value) if type(value) is int else value)
"""Lets a program give a whole number in place of text."""

PLAIN_BOX = WithJsonSchema({"type": "string"})
"""Shows an optional path as a box. The form would otherwise hide it behind a choice between a path and nothing."""
EMPTY_IS_NONE = BeforeValidator(lambda value: None if value == "" else value)


def _as_location(value: object) -> Location:
    if not isinstance(value, str | Path):
        raise ValueError("give a path or an address")
    return location(value)


PathOrAddress = Annotated[Location, PlainValidator(_as_location), WithJsonSchema({"type": "string", "format": "path"})]


def name_or_file(noun: str, folder: Path) -> WithJsonSchema:
    """A field of the form that offers the names of the TOML files in `folder`, beside a box for a path."""
    choices = [{"title": noun, "type": "string", "enum": names_in(folder)}, {"title": "TOML file", "type": "string"}]
    return WithJsonSchema({"anyOf": choices})


Preset = Annotated[
    str,
    ACCEPT_PATH,
    name_or_file("Preset", PRESETS),
    Field(description=f"A preset ({', '.join(names_in(PRESETS))}) or a TOML file's path."),
]
RunFolder = Annotated[
    Literal["pretrained"] | PathOrAddress | None,
    Field(description="A finished run's `out`, or `pretrained` for the captioner that needs none."),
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
    PathOrAddress | None,
    EMPTY_IS_NONE,
    PLAIN_BOX,
    Field(description="The videos' folder or address. Leave it out if all features were imported."),
]
VideoFolder = Annotated[PathOrAddress, Field(description="The videos' folder or address, with its subfolders.")]
Settle = Annotated[
    float,
    Field(ge=0, description="Leave for next time a file changed within this many seconds: it may be half copied."),
]
Captions = Annotated[
    list[PathOrAddress],
    ACCEPT_SINGLE_VALUE,
    Field(description="The caption files: addresses, or full paths as on the worker."),
]
SomeCaptions = Annotated[
    list[PathOrAddress] | None,
    ACCEPT_SINGLE_VALUE,
    Field(description="Caption files, to take their clips and spans in place of all videos."),
]
VideoField = Annotated[
    str | None,
    ACCEPT_NUMBER,
    Field(description="The caption files' field for the video: a name, a dotted path or a number."),
]
CaptionField = Annotated[str | None, ACCEPT_NUMBER, Field(description="The caption files' field for the caption.")]
Out = Annotated[
    PathOrAddress | None,
    EMPTY_IS_NONE,
    PLAIN_BOX,
    Field(description="Where the results go: a path, an address, or a name in the runs folder."),
]
LocalOut = Annotated[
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
RemoteCacheAddress = Annotated[
    PathOrAddress | None,
    EMPTY_IS_NONE,
    PLAIN_BOX,
    Field(description="An address that mirrors the cache. The default is the worker's REELCAP_REMOTE_CACHE."),
]
Overwrite = Annotated[bool, Field(description="Replace what else is in the folder under the same names.")]
Plugins = Annotated[
    list[Path] | None,
    ACCEPT_SINGLE_VALUE,
    Field(description="Python files of your own models and extractors, as on the worker."),
]
Shard = Annotated[
    str | None, Field(description="I/N does only this job's share of the work of N jobs. I counts from 0.")
]
Redo = Annotated[sealed.Redo | None, Field(description="Run this stage and those after it, whatever the cache holds.")]


def out_folder(out: Path | None) -> Path:
    """The folder for a flow's results: `out`, else a new one under `REELCAP_RUNS` or the user's data folder.

    A deployment's run has no working directory that the user knows of, so a relative name is taken to be there too.
    The new folder is named for the flow run, so that one which is resumed has the same folder again.
    """
    if out and not is_deployed():
        return out.expanduser().absolute()
    if out and out.name:
        return runs_folder() / out.expanduser()
    run_id = flow_run.id or uuid.uuid4().hex
    return runs_folder() / f"{flow_run.scheduled_start_time.astimezone():%Y%m%d-%H%M%S}-{run_id[-4:]}"


def out_location(out: Location | None) -> Location:
    """Where a flow's results go, if that may be an address. Anything else is as for `out_folder`."""
    return out if isinstance(out, Address) else out_folder(out)


def run_folder(run: RunFolder) -> RunFolder:
    """The run that a flow is to use. In a deployment's run a relative name is in the runs folder, as for `out`."""
    if isinstance(run, Path) and is_deployed():
        return runs_folder() / run.expanduser()
    return run


def without_stray_space(value: Any) -> Any:
    """Text, or a list of texts, without the spaces and line breaks that typing or pasting leaves around it in a form.

    The name of a file that exists stays as it is.
    """
    if isinstance(value, list):
        return [without_stray_space(item) for item in value]
    if isinstance(value, str) and not os.path.lexists(value):
        return value.strip()
    return value


def form_signature(signature: Signature) -> Signature:
    """A flow's signature as its deployment's schema needs it: with no stated default for any plain box.

    The server takes null for a plain box only if the schema does not name its default.
    """

    def in_form(parameter: Parameter) -> Parameter:
        if PLAIN_BOX not in getattr(parameter.annotation, "__metadata__", ()):
            return parameter
        unstated_default = Field(default_factory=lambda: None)
        return parameter.replace(annotation=Annotated[parameter.annotation, unstated_default], default=Field())

    return signature.replace(parameters=[in_form(parameter) for parameter in signature.parameters.values()])
