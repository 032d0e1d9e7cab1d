"""Seeds for independent pieces of work."""

import numpy as np

from virgil.errors import VirgilError


def spawn_seeds(seed: int | None, count: int) -> list[int]:
    """`count` independent seeds. The k-th does not depend on `count`, nor on where it is used."""
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise VirgilError(f"seed must be an integer >= 0, got {seed!r}")
    children = np.random.SeedSequence(seed).spawn(count)
    return [int(child.generate_state(1, np.uint64)[0] >> np.uint64(1)) for child in children]
