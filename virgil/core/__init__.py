"""One typed function for each Julia entry point. No other package names a Julia function."""

from .data import *
from .density import *
from .expressions import *
from .likelihood import *
from .lines import *
from .monitoring import *
from .orbit_search import *
from .orbit_terms import *
from .photometry import *
from .posterior import *
from .rings import *
from .runtime_info import *
from .samplers import *
from .scenes import *
from .search import *
from .user_code import *
