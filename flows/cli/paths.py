"""Commands that refuse an address in place of a path, before they do anything."""

import re
from typing import Any, get_type_hints

from typer.core import TyperCommand, TyperGroup

from data.paths import local, takes_paths


class _LocalPaths:
    def parse_args(self: Any, context: Any, arguments: list[str]) -> list[str]:
        """From the words as they were typed, since a `Path` has lost an address's second slash and a leading `./`."""
        typed, _, _ = self.make_parser(context).parse_args(list(arguments))
        rest = super().parse_args(context, arguments)  # type: ignore[misc]
        types = get_type_hints(self.callback)
        for parameter in self.params:
            name, given = parameter.name, typed.get(parameter.name)
            if takes_paths(types.get(name)) or re.search("FILE|DIR|FOLDER", parameter.metavar or ""):
                checked = local(given, parameter.opts[0] if parameter.param_type_name == "option" else "")
                if checked is not given:
                    context.params[name] = parameter.process_value(context, checked)
        return rest


class Command(_LocalPaths, TyperCommand):
    pass


class Group(_LocalPaths, TyperGroup):
    pass
