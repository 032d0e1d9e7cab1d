"""Start a Julia inside this process, which exits with an error if their libraries conflict."""

import ssl  # noqa: F401  (virgil loads Python's OpenSSL first)
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[3]))
    from virgil.runtime.embedded_bridge import start_julia
    from virgil.runtime.installation import Installation

    start_julia(Installation("embedded", *sys.argv[1:]))
