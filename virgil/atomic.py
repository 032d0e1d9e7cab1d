"""Atomic replacement of files: a reader sees the old or the new content, never a partial write."""

import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from virgil.errors import VirgilError

PathLike = str | os.PathLike[str]

TEMPORARY_PREFIX = ".virgil-"


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a hidden path with the suffix of `path`, and rename it to `path` on success.

    A temporary file that a killed process left for the same `path` is removed first.
    """
    final_path = Path(path).expanduser().resolve()
    prefix = f"{TEMPORARY_PREFIX}{zlib.crc32(os.fsencode(final_path.name)):08x}-"
    temporary_path = final_path.parent / f"{prefix}{secrets.token_hex(4)}{Path(path).suffix}"
    try:
        for stale_path in final_path.parent.glob(f"{prefix}*"):
            with suppress(OSError):  # it may belong to another user
                stale_path.unlink()
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(final_path)
    except OSError as error:
        raise VirgilError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()
