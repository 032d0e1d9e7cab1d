"""Find, open and write FITS files. Malformed files raise `VirgilError`."""

import glob
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from virgil.atomic import write_atomically
from virgil.errors import VirgilError, VirgilWarning
from virgil.quiet import suppress_warnings

MAX_FILE_BYTES = 2**32  # of one file, once decompressed
FITS_SUFFIXES = tuple(
    stem + end
    for stem in (".fits", ".oifits", ".fit", ".oif", ".fts")
    for end in ("", ".gz", ".bz2", ".xz", ".zip")
)
BLOCK_BYTES, CARD_BYTES = 2880, 80
SIZE_CARD = re.compile(rb"(BITPIX|NAXIS\d*|PCOUNT|GCOUNT|TFIELDS) *= *([^ /]*)")


def find_sources(sources: Any) -> list[Any]:
    """Expand paths, globs and directories into files. HDULists are returned unchanged."""
    from astropy.io import fits

    if isinstance(sources, fits.HDUList):
        return [sources]
    if isinstance(sources, str | os.PathLike):
        return _find_files(Path(sources).expanduser())
    if isinstance(sources, dict | bytes) or not np.iterable(sources) or hasattr(sources, "read"):
        raise VirgilError(
            "paths must be a path, a glob, a directory, an HDUList or a list of those, got "
            f"{type(sources).__name__}. For arrays, use OIData.from_arrays."
        )
    files = [source for entry in sources for source in find_sources(entry)]
    if not files:
        raise VirgilError("paths must not be empty.")
    return files


def _find_files(path: Path) -> list[Path]:
    if path.is_dir():
        files = [p for p in sorted(path.iterdir()) if p.name.lower().endswith(FITS_SUFFIXES)]
        files = [p for p in files if not p.name.startswith(".") and not p.is_dir()]
        if not files:
            raise VirgilError(f"The directory {path} contains no .fits or .oifits file.")
        return files
    if path.exists():
        return [path]
    # Existing directories are literal names. Other brackets are literal only if the glob fails.
    root = next((parent for parent in path.parents if parent.is_dir()), Path(path.anchor))
    pattern = str(path.relative_to(root))
    matches = glob.glob(pattern, root_dir=root, recursive=True) or glob.glob(
        pattern.replace("[", "[[]"), root_dir=root, recursive=True
    )
    matches = sorted(str(root / match) for match in matches)
    if files := [Path(match) for match in matches if not os.path.isdir(match)]:
        return files
    if matches:
        return [file for match in matches for file in _find_files(Path(match))]
    raise VirgilError(f"No such file: {path}")


@contextmanager
def open_fits(source: Any) -> Iterator[tuple[str, Any, bytes | None]]:
    """Yield a source's name, HDUList and bytes (None for an HDUList), converting astropy errors."""
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning

    is_open = isinstance(source, fits.HDUList)
    name = str(source.filename() or "HDUList") if is_open else str(source)
    try:
        with suppress_warnings(AstropyWarning):
            if is_open:
                yield name, source, None
            else:
                content = _read_validated_bytes(source)
                with fits.open(BytesIO(content), lazy_load_hdus=False) as hdus:
                    yield name, hdus, content
    except VirgilError as error:
        raise VirgilError(f"{name}: {error}") from None
    except VirgilWarning, MemoryError:
        raise
    except Exception as error:  # astropy reports a malformed header with many types
        raise VirgilError(f"{name} cannot be read as FITS: {error}") from error


def write_hdus(hdus: Any, path: str | os.PathLike, overwrite: bool) -> Path:
    """Write an HDUList atomically."""
    path = Path(path).expanduser()
    if path.exists() and not overwrite:
        raise VirgilError(f"{path} exists; pass overwrite=True to replace it.")
    with write_atomically(path) as temporary_path:
        hdus.writeto(temporary_path)
    return path


def _read_validated_bytes(path: Path) -> bytes:
    check_byte_count(path.stat().st_size)
    if not (content := path.read_bytes()):
        raise VirgilError("the file is empty.")
    if not content.startswith(b"SIMPLE"):
        content = _decompress_file(path)
    end = _check_sizes(content)
    return content[:end].ljust(end, b"\0")


def check_byte_count(byte_count: int) -> None:
    """Raise `VirgilError` if `byte_count` exceeds `MAX_FILE_BYTES`."""
    if byte_count > MAX_FILE_BYTES:
        raise VirgilError(
            f"{byte_count:,} bytes exceed the limit of {MAX_FILE_BYTES // 2**30} GiB."
        )


def _decompress_file(path: Path) -> bytes:
    """Return the bytes of a FITS file in any compression that astropy reads.

    This is the only use of astropy's private interface: `fileinfo()["file"]` is a `_File`.
    """
    from astropy.io import fits

    chunks: list[bytes] = []
    try:
        if zipfile.is_zipfile(path):  # astropy extracts an archive in one piece
            with zipfile.ZipFile(path) as archive:
                check_byte_count(sum(entry.file_size for entry in archive.infolist()))
        with open(path, "rb") as file, fits.open(file) as hdus:
            stream = hdus[0].fileinfo()["file"]
            stream.seek(0)
            while chunk := stream.read(2**24):
                chunks.append(chunk)
                check_byte_count(sum(map(len, chunks)))
    except EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile:
        chunks = []
    except OSError as error:
        cause = str(error).partition(",")[0].rstrip(".")
        raise VirgilError(f"not a FITS file, or a truncated archive of one ({cause}).") from None
    if not chunks:
        raise VirgilError("the compressed file is truncated or corrupt.")
    return b"".join(chunks)


def _check_sizes(content: bytes) -> int:
    """Validate each header's data size against the file; return the end offset of the last HDU.

    astropy trusts these sizes: it ignores truncation, and allocates whatever a header declares.
    """
    keywords = np.ndarray(len(content) // CARD_BYTES, "S8", content, strides=CARD_BYTES)
    end_offsets = np.flatnonzero(keywords == b"END     ") * CARD_BYTES
    start = hdu_index = 0
    while start < len(content):
        if hdu_index and content[start : start + 8] != b"XTENSION":
            if content[start:].strip(b"\0 \r\n"):
                raise VirgilError(f"the file is truncated or corrupt after HDU {hdu_index - 1}.")
            break
        end_index = np.searchsorted(end_offsets, start)
        if end_index == len(end_offsets):
            raise VirgilError(f"the file is truncated, in the header of HDU {hdu_index}.")
        end = int(end_offsets[end_index])
        size = _parse_data_size(content[start:end], hdu_index)
        start = (end // BLOCK_BYTES + 1) * BLOCK_BYTES
        if start + size > len(content):
            raise VirgilError(
                f"the file is truncated, or a header is wrong: HDU {hdu_index} declares {size:,} "
                f"bytes of data, and {max(len(content) - start, 0):,} remain."
            )
        start += -(-size // BLOCK_BYTES) * BLOCK_BYTES
        hdu_index += 1
    return start


def _parse_data_size(header: bytes, hdu_index: int) -> int:
    cards = [match for match in SIZE_CARD.finditer(header) if match.start() % CARD_BYTES == 0]
    try:
        sizes = {match[1].decode(): int(match[2]) for match in cards}
        if max(sizes["NAXIS"], sizes.get("TFIELDS", 0)) > 999:
            raise ValueError
        axes = [sizes[f"NAXIS{axis + 1}"] for axis in range(sizes["NAXIS"])]
        parameter_count, group_count = sizes.get("PCOUNT", 0), sizes.get("GCOUNT", 1)
        if min([*axes, parameter_count, group_count]) < 0 or max(axes, default=0) > MAX_FILE_BYTES:
            raise ValueError
        return (
            abs(sizes["BITPIX"]) // 8 * group_count * (parameter_count + prod(axes)) if axes else 0
        )
    except KeyError, ValueError:
        raise VirgilError(f"the header of HDU {hdu_index} declares an invalid data size.") from None
