"""What the extractors that are built by transformers share: that library, and the settings beside their weights."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from reelcap.extractors.spec import ExtractorError


def config_names(file: str) -> tuple[str, ...]:
    """The names that a file of settings may have, the usual one first. V-JEPA 2 has only a video processor's."""
    return (file, f"video_{file}") if file == "preprocessor_config.json" else (file,)


def config_beside(checkpoint: Path, file: str) -> Path:
    """A file of settings beside a checkpoint, under whichever of its names it has there, and else the usual one."""
    paths = [checkpoint.with_name(name) for name in config_names(file)]
    return next((path for path in paths if path.is_file()), paths[0])


def read_json(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (FileNotFoundError, ValueError, TypeError) as error:
        raise ExtractorError(f"{path}: missing or damaged. Copy it from the model, beside its weights.") from error


def import_transformers(name: str) -> Any:
    try:
        import transformers
    except ImportError:
        raise ExtractorError(
            f"{name} needs transformers. Install Reelcap's `encoders` extra, or: pip install 'transformers>=5.4,<6'"
        ) from None
    return transformers


@contextmanager
def loading_quietly(transformers: Any) -> Iterator[None]:
    """Turn off transformers' warnings for good, and its progress bars for the block, as downloads need those."""
    transformers.logging.set_verbosity_error()
    had_bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        if had_bars:
            transformers.logging.enable_progress_bar()
