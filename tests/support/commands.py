"""Commands run in this process, whose errors are raised."""

from typer.testing import CliRunner

from flows.cli.app import app, spread_captions


def command(*arguments):
    return CliRunner().invoke(app, spread_captions(list(map(str, arguments))), catch_exceptions=False)


def caption(*arguments):
    return command("caption", *arguments)
