"""`uv pip install ARGUMENTS` into the environment of the Python that runs this, with pip's settings.

uv is several times as fast as pip, and reads none of pip's files or variables.
"""

import ast
import os
import subprocess
import sys

LISTS = {
    "index-url": "--index-url",
    "extra-index-url": "--extra-index-url",
    "find-links": "--find-links",
    "constraint": "--constraint",
    "trusted-host": "--allow-insecure-host",
}
VARIABLES = {"cert": "SSL_CERT_FILE", "client-cert": "SSL_CLIENT_CERT", "proxy": "HTTPS_PROXY"}


def pip_settings():
    listing = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    lines = [line.partition("=") for line in listing.splitlines()]
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")  # the later win
        for key, _, value in lines
        if key.startswith(section)
    }


def uv_options(settings):
    options = [word for key, option in LISTS.items() for one in settings.get(key, "").split() for word in (option, one)]
    offline = settings.get("no-index", "").lower() in ("1", "true", "yes", "on")
    return [*options, *["--no-index"] * offline, "--index-strategy", "unsafe-best-match"]  # as pip chooses


if __name__ == "__main__":
    settings = pip_settings()
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "uv>=0.9"], check=True)
    os.environ.update({name: settings[key] for key, name in VARIABLES.items() if key in settings})
    command = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable]
    if sys.dont_write_bytecode:  # as in many containers, where every start would otherwise compile torch and Prefect
        command.append("--compile-bytecode")
    sys.exit(subprocess.run([*command, *uv_options(settings), *sys.argv[1:]]).returncode)
