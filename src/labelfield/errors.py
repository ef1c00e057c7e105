"""The error that means "the input is wrong", and how a message names an option."""

import re

_OPTION = re.compile(r"`([a-z_]+)=([^`]*)`")
_RENAMED = {"spacing": "pixel_size"}


class InputError(ValueError):
    """A mistake that the user can mend. Each line of the message names a file or value and the cause."""


def option(keyword: str, value: str | float | None = None) -> str:
    """An option as a message names it to a Python caller, such as `class_field=` or `split='all'`."""
    return f"`{keyword}={'' if value is None else repr(value)}`"


def flag_of(keyword: str) -> str:
    """The command line's name for a keyword."""
    return "--" + _RENAMED.get(keyword, keyword).replace("_", "-")


def with_flags(message: str) -> str:
    """The message with each `option` as the command line spells it, such as --class-field or --split all."""

    def flag(match: re.Match[str]) -> str:
        name, value = flag_of(match[1]), match[2]
        if value == "False":
            return "--no-" + name[2:]
        return name if value in ("", "True") else name + " " + value.strip("'")

    return _OPTION.sub(flag, message)
