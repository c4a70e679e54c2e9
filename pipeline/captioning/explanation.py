"""One caption's explanation as a picture: each word's attention, beside the model's self-attention or gates."""

import io

from matplotlib.figure import Figure
from PIL import Image

from reelcap.models.captioner import Explanation
from reelcap.pipeline.features.live import DecodedClip


def explanation_png(words: list[str], explanation: Explanation, clip: DecodedClip) -> bytes:
    figure = Figure(figsize=(11, 2.8 + 0.28 * max(len(words), 8)), layout="constrained")
    axes = figure.subplot_mosaic([["film", "."], ["words", "side"]], width_ratios=[2, 1], height_ratios=[1, 3])
    figure.suptitle(" ".join(words), parse_math=False)
    span = clip.start_seconds, clip.end_seconds
    rows = range(len(words))
    axes["film"].imshow(Image.open(io.BytesIO(clip.filmstrip)))
    axes["film"].axis("off")

    image = axes["words"].imshow(
        explanation.attention.tolist(), aspect="auto", cmap="Blues", vmin=0, extent=(*span, len(words) - 0.5, -0.5)
    )
    axes["words"].set_yticks(rows, words, parse_math=False)
    axes["words"].set(title="Each word's attention to the video", xlabel="seconds")
    figure.colorbar(image, ax=axes["words"], pad=0.01)

    side = axes["side"]
    if explanation.self_attention is not None:
        side.imshow(explanation.self_attention.tolist(), cmap="Blues", vmin=0)
        side.set(title="Encoder self-attention", xlabel="key step", ylabel="query step")
        side.locator_params(integer=True)
    elif explanation.gates is not None:
        side.bar_label(side.barh(rows, explanation.gates.tolist()), fmt="%.2f", padding=2)
        side.set_yticks(rows, words, parse_math=False)
        side.set(
            title="Gate", xlabel="0: earlier words, 1: the last word", xlim=(0, 1.15), ylim=(len(words) - 0.5, -0.5)
        )
    else:
        side.axis("off")
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return png.getvalue()
