"""Commands run in this process, whose errors are raised; and captioning from Python."""

from typer.testing import CliRunner

import reelcap
from reelcap.flows.cli.app import app, spread_captions
from reelcap.flows.display.console import show_notices
from reelcap.pipeline.captioning.backends.model import choose_model
from reelcap.pipeline.captioning.backends.settings import Choice
from reelcap.pipeline.captioning.driver import caption_each
from reelcap.pipeline.captioning.request import caption_request
from reelcap.pipeline.captioning.results import VideoCaptions


def command(*arguments):
    show_notices()
    return CliRunner().invoke(app, spread_captions(list(map(str, arguments))), catch_exceptions=False)


def caption(*arguments):
    return command("caption", *arguments)


def captioned(run, videos, n_best=1, **options):
    """By the model itself, with nothing remembered."""
    return reelcap.load(run, remember=False, **options).caption(videos, n_best=n_best)


def request_for(run, cache, **asked):
    return caption_request(choose_model(Choice(run), cache), **asked)


def each_video(request, videos):
    return [result for result in caption_each(request, videos) if isinstance(result, VideoCaptions)]
