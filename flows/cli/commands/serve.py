"""`reelcap serve`"""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from datetime import timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reelcap.flows.cli.options import (
    Cache,
    Frames,
    Match,
    ModelName,
    ModelServer,
    Plugins,
    Prompt,
    Scenes,
    Speech,
    Subtitles,
    Write,
    console,
)
from reelcap.flows.display.console import notices

if TYPE_CHECKING:
    from reelcap.flows.server.launch import Server


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen; 0.0.0.0 lets other machines in, by password.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 is any free one.")] = 4200,
    runs: Annotated[Path | None, typer.Option(metavar="DIR", help="Where results go (or set REELCAP_RUNS).")] = None,
    at_once: Annotated[int, typer.Option(metavar="N", min=1, help="Flow runs at the same time.")] = 2,
    watch: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep up with this folder's new videos.")] = None,
    preset: Annotated[str, typer.Option(metavar="PRESET|FILE.toml", help="Whose features --watch extracts.")] = "both",
    caption: Annotated[
        str | None, typer.Option(metavar="RUN_DIR|URL|pretrained", help="Have --watch caption them with this instead.")
    ] = None,
    model: ModelName = None,
    server: ModelServer = None,
    prompt: Prompt = None,
    frames: Frames = None,
    scenes: Scenes = False,
    speech: Speech = False,
    match: Match = False,
    write: Write = None,
    subtitles: Subtitles = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where those captions go.")] = None,
    every: Annotated[float, typer.Option(metavar="MINUTES", min=0.1, help="How often --watch looks.")] = 10,
    cache: Cache = None,
    plugins: Plugins = None,
) -> None:
    """Serve the deployments, on PREFECT_API_URL or else on a Prefect server with its UI that this starts."""
    from reelcap.data.errors import InputError
    from reelcap.data.video.files import find_videos
    from reelcap.pipeline.settings.plugins import load_plugins

    load_plugins(plugins or ())
    has_caption_options = any([model, server, prompt, frames, scenes, speech, match, write, subtitles, out])
    if (caption and not watch) or (has_caption_options and not caption):
        raise InputError("--caption needs --watch, and the options of captioning, such as --scenes, need --caption.")
    watch_parameters: dict[str, object] = {}
    if watch:
        folder = watch.absolute()
        find_videos(folder)  # a mistake here should not wait for the first scan
        if caption:
            watch_parameters = _model_parameters(caption, model, server, prompt, frames, cache) | {
                "videos": [str(folder)],
                "scenes": scenes,
                "speech": speech,
                "match": match,
                "subtitles": subtitles,
                "write": [str(form) for form in write or ()],
                "out": str(out.absolute()) if out else "watched",
            }
        else:
            watch_parameters = {"preset": _preset_parameter(preset), "videos": str(folder)}
    _set_environment_of_runs(plugins or [], cache, runs)

    # Prefect puts a run's working directory first on sys.path, where a user's file could hide a library.
    with _server(host, port) as own_server, tempfile.TemporaryDirectory(prefix="reelcap-serve-") as empty, chdir(empty):
        import prefect

        from reelcap.flows.caption import caption as caption_flow
        from reelcap.flows.deployments import deployments, watching
        from reelcap.flows.main import extract
        from reelcap.flows.server.launch import require_server

        require_server(own_server)
        offered = deployments()
        if watch:
            offered.append(watching(caption_flow if caption else extract, watch_parameters, timedelta(minutes=every)))
        _print_welcome(own_server, [deployment.full_name for deployment in offered])
        prefect.serve(*offered, limit=at_once, print_starting_message=False)


def _model_parameters(
    run: str, model: str | None, server: str | None, prompt: str | None, frames: int | None, cache: Path | None
) -> dict[str, object]:
    """Check the options that choose a model, and give them as the caption flow's parameters, with whole paths."""
    from reelcap.data.mirrors import with_addresses
    from reelcap.pipeline.captioning.backends.model import credit_of
    from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings
    from reelcap.pipeline.model_folder.remote_run import local_run

    run_folder, settings = model_and_settings(Choice(local_run(run, cache), model, server, prompt, frames))
    if model:
        model = credit_of(settings)["model"]
    parameters = {
        "run": with_addresses(str(run_folder or run)),
        "model": model,
        "server": server,
        "prompt": prompt,
        "frames": frames,
    }
    return {name: value for name, value in parameters.items() if value is not None}


def _preset_parameter(preset: str) -> str:
    """Check a preset, and give its name or, for a file, the whole path."""
    from reelcap.pipeline.settings.loading import PRESETS, load_recipe, locate, names_in

    load_recipe(preset)
    return preset if preset in names_in(PRESETS) else str(locate(preset, PRESETS, "preset"))


def _set_environment_of_runs(plugins: list[Path], cache: Path | None, runs: Path | None) -> None:
    """Set the variables through which the deployments' runs, each a child process, learn of these options."""
    from reelcap.pipeline.settings.plugins import VARIABLE, plugin_files
    from reelcap.pipeline.storage.folders import cache_folder, runs_folder

    os.environ[VARIABLE] = os.pathsep.join(str(file) for file in plugin_files(plugins))
    os.environ["REELCAP_CACHE"] = str(cache_folder(cache))
    os.environ["REELCAP_RUNS"] = str(runs.absolute() if runs else runs_folder())
    os.environ.setdefault("PREFECT_RUNNER_POLL_FREQUENCY", "2")


@contextmanager
def _server(host: str, port: int) -> Iterator["Server | None"]:
    """Run a server with its UI during the block. If `PREFECT_API_URL` names one already, use that and give None."""
    from platformdirs import user_data_path

    from reelcap.data.paths import local
    from reelcap.flows.server.access import sign_in_environment
    from reelcap.flows.server.launch import server_with_ui

    if os.environ.get("PREFECT_API_URL"):
        sign_in_environment()
        yield None
        return
    home = local(os.environ.get("PREFECT_HOME"), "PREFECT_HOME") or user_data_path("reelcap") / "prefect"
    with server_with_ui(Path(home).expanduser().absolute(), port, host) as server:
        yield server


def _print_welcome(own_server: "Server | None", deployments: list[str]) -> None:
    """Say where the UI is, how to sign in, and what is served. Warn of somebody else's server that has no password."""
    from prefect.settings import get_current_settings

    from reelcap.flows.server.launch import answers_anybody
    from reelcap.pipeline.storage.folders import runs_folder

    console.print(f"The UI is at {get_current_settings().ui_url}")
    if own_server:
        console.print(f"Its password is in {own_server.password_file}")
        if not ip_address(own_server.host).is_loopback:
            notices.print("The password crosses the network unencrypted, so use one that you trust.", style="yellow")
    elif answers_anybody():
        notices.print(
            "That server asks for no password, so anyone who can reach it can run code as you. "
            "Start it with PREFECT_SERVER_API_AUTH_STRING, and set PREFECT_API_AUTH_STRING here.",
            style="yellow",
        )
    console.print(f"For other shells: {_export_line(own_server)}")
    console.print(f"Deployments: {', '.join(deployments)}")
    console.print(f"Results go to {runs_folder()}. Ctrl-C stops.")


def _export_line(own_server: "Server | None") -> str:
    """The shell command that points another shell at the server.

    It reads the password from its file, so that no log and no shell's history holds it.
    """
    from urllib.request import getproxies

    line = f"export PREFECT_API_URL={shlex.quote(os.environ['PREFECT_API_URL'])}"
    if own_server:
        line += f' PREFECT_API_AUTH_STRING="$(cat {shlex.quote(str(own_server.password_file))})"'
        line += f" PREFECT_UI_URL={shlex.quote(os.environ['PREFECT_UI_URL'])}"
        if getproxies().keys() & {"http", "all"}:
            line += f" no_proxy={shlex.quote(os.environ['no_proxy'])}"
    return line
