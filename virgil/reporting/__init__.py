"""Parameter tables, as text, CSV and LaTeX."""

from .estimates import build_fit_table, build_posterior_table
from .parameter_table import ParameterTable, Row
from .target_table import TargetTable, build_target_table

__all__ = [
    "ParameterTable",
    "Row",
    "TargetTable",
    "build_fit_table",
    "build_posterior_table",
    "build_target_table",
]
