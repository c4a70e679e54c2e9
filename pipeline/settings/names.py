"""The names of the built-in presets and sweeps, light enough to import for `--help`."""

from pathlib import Path

PRESETS = Path(__file__).with_name("presets")


def names_in(folder: Path) -> list[str]:
    """The sorted names of the TOML files in a folder, without their ending."""
    return sorted(path.stem for path in folder.glob("*.toml"))
