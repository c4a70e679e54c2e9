"""A user's own captioners, extractors and back ends: every spec at the top level of a file that the user names.

Settings and groups of videos carry the source of their plug-ins. So a worker, on any machine, runs the very code whose
digest is in the cache's keys, even if the file has been edited since.
"""

import os
import re
import sys
import threading
import traceback
from collections.abc import Iterable
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from reelcap.data.errors import InputError
from reelcap.data.paths import OneOrMore, listed, local
from reelcap.extractors.registry import SPECS
from reelcap.extractors.spec import ExtractorSpec
from reelcap.models.registry import CAPTIONERS
from reelcap.models.spec import CaptionerSpec
from reelcap.pipeline.settings.backends import BACKENDS, BackendSpec
from reelcap.pipeline.settings.keys import require_usable_table
from reelcap.pipeline.settings.records import Plugin

VARIABLE = "REELCAP_PLUGINS"
Part = CaptionerSpec | ExtractorSpec | BackendSpec
_REGISTRIES: dict[type, dict[str, Any]] = {CaptionerSpec: CAPTIONERS, ExtractorSpec: SPECS, BackendSpec: BACKENDS}

_BUILT_IN = frozenset([*CAPTIONERS, *SPECS, *BACKENDS])
_providers: dict[str, Plugin] = {}
"""By a part's name, the plug-in that it was last registered from."""
_import_folders: list[str] = []
"""The plug-ins' folders that were added to the import path."""
_installing = threading.RLock()


def plugin_files(files: OneOrMore = ()) -> list[Path]:
    """The absolute paths of the plug-ins in `REELCAP_PLUGINS`, and then of `files`."""
    variable = os.environ.get(VARIABLE, "")
    local(re.split(":(?!//)", variable), VARIABLE)  # the colon of an address separates nothing
    named = [*filter(None, variable.split(os.pathsep)), *local(listed(files), "plugins")]
    return [Path(file).expanduser().absolute() for file in named]


def load_plugins(files: OneOrMore = (), afresh: bool = False) -> None:
    """Run the files given and those in `REELCAP_PLUGINS`, and register what they define.

    An unchanged file is run only once. `afresh` runs every plug-in again, so that it sees modules that were reloaded.
    """
    plugins = {plugin.code: plugin for plugin in map(_read, plugin_files(files))}.values()
    with _installing:
        if afresh:
            _parts.cache_clear()
            install(set(_providers.values()))
        owners: dict[str, Plugin] = {}
        for plugin in plugins:
            for name in _parts(plugin):
                other = owners.setdefault(name, plugin)
                if other != plugin:
                    raise InputError(f"{plugin.path}: defines {name}, and so does {other.path}. Rename one of them.")
        install(plugins)


def install(plugins: Iterable[Plugin]) -> None:
    """Register the plug-ins' parts, in place of any that an earlier plug-in registered under the same names."""
    with _installing:
        for plugin in plugins:
            for name, part in _parts(plugin).items():
                for kind, registry in _REGISTRIES.items():
                    if isinstance(part, kind):
                        registry[name] = part
                    else:
                        registry.pop(name, None)
                _providers[name] = plugin


def require_installed(plugins: Iterable[Plugin]) -> None:
    """Refuse to keep a result if another thread has meanwhile loaded another version of one of these plug-ins."""
    for plugin in plugins:
        if any(_providers[name].code != plugin.code for name in _parts(plugin)):
            raise InputError(f"{plugin.path}: another version was loaded while this run was using it. Run again.")


def plugin_of(name: str) -> Plugin | None:
    """The plug-in that provides the part of this name; None for Reelcap's own."""
    return _providers.get(name)


def plugins_of(names: Iterable[str]) -> tuple[Plugin, ...]:
    """The plug-ins that provide the parts of these names, each once."""
    return tuple(dict.fromkeys(filter(None, map(plugin_of, names))))


def _read(path: Path) -> Plugin:
    if not path.is_file():
        raise InputError(f"{path}: no such file. A plug-in is one Python file.")
    return Plugin(path, path.read_bytes())


@cache
def _parts(plugin: Plugin) -> dict[str, Part]:
    """Run a plug-in, and return the checked specs at its top level, by name."""
    parts: dict[str, Part] = {}
    for part in vars(_run(plugin)).values():
        if isinstance(part, Part):
            _require_usable(part, plugin.path)
            if parts.setdefault(part.name, part) is not part:
                raise InputError(f"{plugin.path}: two of its specs are called {part.name}. Rename one of them.")
    if not parts:
        raise InputError(
            f"{plugin.path}: defines no captioner, extractor or back end. Assign a reelcap.CaptionerSpec, "
            "ExtractorSpec or BackendSpec to a variable at its top level."
        )
    return parts


def _run(plugin: Plugin) -> ModuleType:
    """Run a plug-in from the bytes that were read. It may import the modules beside it, which hide no library."""
    _add_to_import_path(plugin)
    module = ModuleType(f"reelcap_plugin_{plugin.digest}")
    sys.modules[module.__name__] = module  # where dataclasses and pickle look for it
    module.__file__ = str(plugin.path)
    try:
        exec(compile(plugin.code, plugin.path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == module.__file__]
        where = f"{plugin.path}, line {lines[-1]}" if lines else plugin.path
        raise InputError(f"{where}: the plug-in failed to load ({type(error).__name__}: {error}).") from error
    return module


def _add_to_import_path(plugin: Plugin) -> None:
    """Let a plug-in import the modules beside it, unless another plug-in's of the same name would be found instead."""
    folder = str(plugin.path.parent)
    others = [other for other in _import_folders if other != folder and other in sys.path]
    imported = re.findall(r"(?m)^\s*(?:from|import)\s+(\w+)", plugin.code.decode(errors="replace"))
    for name in {*imported, *(name for name in list(sys.modules) if "." not in name)}:
        if PathFinder.find_spec(name, [folder]) and (other := _folder_that_provides(name, others)):
            raise InputError(
                f"{plugin.path}: both its folder and that of another plug-in, {other}, have a module `{name}`, and "
                "Python can load only one. Rename one of them, or use the plug-ins apart."
            )
    if folder not in sys.path:
        sys.path.append(folder)
        _import_folders.append(folder)


def _folder_that_provides(name: str, folders: list[str]) -> str | None:
    """Which of the folders an import of the top-level module `name` reads, if any."""
    found = PathFinder.find_spec(name)
    if not found:
        return None
    places = found.submodule_search_locations or [str(found.origin)]
    parents = [str(Path(place).parent) for place in places]
    return next((folder for folder in folders if folder in parents), None)


def _require_usable(part: Part, path: Path) -> None:
    """Refuse a spec of the plug-in at `path` whose name, fields or settings Reelcap cannot work with."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,59}", part.name):
        raise InputError(f"{path}: the name {part.name!r} cannot be used. Give up to 60 letters, digits, '-' and '_'.")
    if part.name in _BUILT_IN:
        raise InputError(f"{path}: {part.name} is one of Reelcap's own. Give another name, such as my-{part.name}.")
    if isinstance(part, ExtractorSpec):
        if not part.build or part.kind not in ("image", "motion", "sound"):
            raise InputError(f"{path}: {part.name} needs `build`, and a `kind` of image, motion or sound.")
        if min(part.frames, part.batch) < 1 or not part.frame_rate > 0:
            raise InputError(f"{path}: the `frames`, `frame_rate` and `batch` of {part.name} must be above 0.")
        if part.source and not part.files:
            raise InputError(f"{path}: {part.name} has a `source`, so it needs `files`: its checkpoint's names.")
    require_usable_table(part.name, part.settings, str(path))
