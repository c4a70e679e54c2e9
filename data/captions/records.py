"""What every form of caption file is read into."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Mention:
    """What one line or record says about one video."""

    video: str
    captions: tuple[str, ...] = ()  # empty strings stay, since a predicted caption may be empty
    split: str | None = None
    category: str | None = None
    group: str | None = None
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contents:
    form: str
    rows: list[Mention] = field(default_factory=list)
    renames: list[tuple[str, str]] = field(default_factory=list)  # pairs of names for one video
    category_names: dict[str, str] = field(default_factory=dict)  # by number
    notes: list[str] = field(default_factory=list)
