"""The `phnet` command. Only a command that is named is imported, so `--help` loads no numpy."""

import importlib
import sys

from phnet.cli.running import new_app, run

_COMMANDS = {  # each is the function of that name, in the module of that name
    "segment": "Find the organs in scans, and write them on each scan's own grid.",
    "correct": "Correct one organ of a mask by clicks, and keep the others.",
    "models": "List the bundled models and their organs.",
}


def main() -> None:
    app = new_app()
    about = "Named organs from a CT, in seconds. Research software; no medical device."
    app.callback(help=about)(lambda: None)
    for name, summary in _COMMANDS.items():
        register = app.command(name, help=summary)
        if name in sys.argv:
            register(getattr(importlib.import_module(f"phnet.cli.{name}"), name))
        else:
            register(lambda: None)
    run(app)
