"""The errors and warnings that virgil raises."""


class VirgilError(ValueError):
    """Invalid input. The message names the parameter, the constraint and the value."""


class VirgilWarning(UserWarning):
    """A condition that may invalidate a result."""
