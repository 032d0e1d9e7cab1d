"""The error for failures of Julia itself, as opposed to invalid input."""


class JuliaError(RuntimeError):
    """Julia could not be installed or started, or Julia code threw an unexpected exception."""
