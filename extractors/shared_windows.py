"""Which frames to run together so that overlapping motion windows are computed once."""

from dataclasses import dataclass

from reelcap.extractors.spec import ExtractorSpec

ROWS_PER_PASS = 16
"""Bounds a pass, and with it memory, whatever the video's length."""


@dataclass(frozen=True)
class Pass:
    times_seconds: tuple[float, ...]
    """Frames to show the network. Times outside the video stand for its first or last frame."""
    rows: tuple[int, ...]
    """The output row of each step that the pass serves. The passes serve all steps, in order."""


def passes(spec: ExtractorSpec, duration_seconds: float, steps: int) -> list[Pass]:
    """The passes of the network that serve all steps of a video.

    Each step is moved to the nearest window on a grid `shared_stride` frames apart, and those windows are joined. Steps
    too far apart to overlap keep their own exact windows, which is then also the cheaper way.
    """
    centres = [(step + 0.5) / steps * duration_seconds for step in range(steps)]
    if duration_seconds / steps * spec.frame_rate >= spec.frames:
        return [Pass(tuple(centre + offset for offset in spec.offsets_seconds), (0,)) for centre in centres]

    stride_seconds = spec.shared_stride / spec.frame_rate
    slots_by_pass: dict[int, list[int]] = {}
    for centre in centres:
        slot = int(centre / stride_seconds)
        slots_by_pass.setdefault(slot // ROWS_PER_PASS, []).append(slot)

    def joined(slots: list[int]) -> Pass:
        start_seconds = (slots[0] + 0.5) * stride_seconds + spec.offsets_seconds[0]
        length = spec.frames + (slots[-1] - slots[0]) * spec.shared_stride
        times = tuple(start_seconds + index / spec.frame_rate for index in range(length))
        return Pass(times, tuple(slot - slots[0] for slot in slots))

    return [joined(slots) for slots in slots_by_pass.values()]
