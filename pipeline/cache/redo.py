"""`--redo STAGE`: that stage and those after it are run whatever the cache holds."""

from typing import Literal, get_args

from data.errors import InputError

Redo = Literal["extract", "train", "step2", "predict", "score"]
ORDER: tuple[Redo, ...] = get_args(Redo)


def redoes(redo: Redo | None, stage: Redo) -> bool:
    return redo is not None and ORDER.index(redo) <= ORDER.index(stage)


def require_among(redo: Redo | None, *stages: Redo) -> None:
    """For a flow that has only some of the stages."""
    if redo and redo not in stages:
        raise InputError(f"--redo {redo}: that stage is no part of this work. Give {' or '.join(stages)}.")
