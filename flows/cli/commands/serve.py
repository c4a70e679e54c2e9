"""`reelcap serve`"""

import os
import shlex
import tempfile
from contextlib import ExitStack, chdir
from datetime import timedelta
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
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="On loopback; 0 is any free one.")] = 4200,
    runs: Annotated[Path | None, typer.Option(metavar="DIR", help="Where results go (or set REELCAP_RUNS).")] = None,
    at_once: Annotated[int, typer.Option(metavar="N", min=1, help="Flow runs at the same time.")] = 2,
    watch: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep up with this folder's new videos.")] = None,
    preset: Annotated[str, typer.Option(metavar="PRESET|FILE.toml", help="Whose features --watch extracts.")] = "both",
    caption: Annotated[
        str | None, typer.Option(metavar="RUN_DIR|pretrained", help="Have --watch caption them with this instead.")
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
    from platformdirs import user_data_path

    from reelcap.data.errors import InputError
    from reelcap.data.paths import local
    from reelcap.data.video.files import find_videos
    from reelcap.flows.server.access import sign_in_environment
    from reelcap.flows.server.launch import answers_anybody, require_server, server_with_ui
    from reelcap.pipeline.captioning.backends.model import credit_of
    from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings
    from reelcap.pipeline.settings.loading import PRESETS, load_recipe, locate, names_in
    from reelcap.pipeline.settings.plugins import VARIABLE, load_plugins, plugin_files
    from reelcap.pipeline.storage.folders import cache_folder, runs_folder

    load_plugins(plugins or ())
    choice = {"model": model, "server": server, "prompt": prompt, "frames": frames}
    choice |= {"speech": speech or None, "match": match or None}
    if (caption and not watch) or (not caption and any([scenes, write, subtitles, out, *choice.values()])):
        raise InputError("--caption needs --watch, and the options of captioning, such as --scenes, need --caption.")
    watched: dict[str, object] = {}
    if watch:
        find_videos(watch := watch.absolute())
        if caption:
            run, settings = model_and_settings(Choice(caption, model, server, prompt, frames))
            choice["model"] = model and credit_of(settings)["model"]  # with a folder's whole path
            watched = {"run": str(run or caption), "videos": [str(watch)], "scenes": scenes, "subtitles": subtitles}
            watched |= {name: value for name, value in choice.items() if value is not None}
            watched |= {"write": list(map(str, write or ())), "out": str(out.absolute()) if out else "watched"}
        else:
            load_recipe(preset)
            preset = preset if preset in names_in(PRESETS) else str(locate(preset, PRESETS, "preset"))
            watched = {"preset": preset, "videos": str(watch)}
    os.environ[VARIABLE] = os.pathsep.join(map(str, plugin_files(plugins or ())))
    os.environ["REELCAP_CACHE"] = str(cache_folder(cache))
    os.environ["REELCAP_RUNS"] = str(runs.absolute() if runs else runs_folder())
    os.environ.setdefault("PREFECT_RUNNER_POLL_FREQUENCY", "2")

    with ExitStack() as stack:
        ours = None
        if os.environ.get("PREFECT_API_URL"):
            sign_in_environment()
        else:
            home = local(os.environ.get("PREFECT_HOME"), "PREFECT_HOME") or user_data_path("reelcap") / "prefect"
            ours = stack.enter_context(server_with_ui(Path(home).expanduser().absolute(), port))
        # Prefect puts a run's working directory first on sys.path, where a user's file could hide a library.
        stack.enter_context(chdir(stack.enter_context(tempfile.TemporaryDirectory(prefix="reelcap-serve-"))))
        import prefect
        from prefect.settings import get_current_settings

        from reelcap.flows.caption import caption as caption_flow
        from reelcap.flows.deployments import deployments, watching
        from reelcap.flows.main import extract

        require_server(ours)
        offered = deployments()
        if watched:
            offered.append(watching(caption_flow if caption else extract, watched, timedelta(minutes=every)))
        console.print(f"The UI is at {get_current_settings().ui_url}")
        if ours:
            console.print(f"Its password is in {ours.password_file}")
        elif answers_anybody():
            notices.print(
                "That server asks for no password, so anyone who can reach it can run code as you. "
                "Start it with PREFECT_SERVER_API_AUTH_STRING, and set PREFECT_API_AUTH_STRING here.",
                style="yellow",
            )
        console.print(f"For other shells: {_export_line(ours)}")
        console.print(f"Deployments: {', '.join(one.full_name for one in offered)}")
        console.print(f"Results go to {runs_folder()}. Ctrl-C stops.")
        prefect.serve(*offered, limit=at_once, print_starting_message=False)


def _export_line(ours: "Server | None") -> str:
    """It reads the password from its file, so that no log and no shell's history holds it."""
    from urllib.request import getproxies

    line = f"export PREFECT_API_URL={shlex.quote(os.environ['PREFECT_API_URL'])}"
    if ours:
        line += f' PREFECT_API_AUTH_STRING="$(cat {shlex.quote(str(ours.password_file))})"'
        line += f" PREFECT_UI_URL={shlex.quote(os.environ['PREFECT_UI_URL'])}"
        if getproxies().keys() & {"http", "all"}:
            line += f" no_proxy={shlex.quote(os.environ['no_proxy'])}"
    return line
