"""The one error that means "the input is wrong", as opposed to "the program is wrong"."""


class InputError(ValueError):
    """A mistake that the user can mend. Each line of the message names a file or value and the cause."""
