"""Encode and decode the wire format, which julia/src/ffi/wire_format.jl specifies."""

import ctypes
import functools
import struct
from array import array
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

NONE, BOOL, INT, FLOAT, COMPLEX, STRING, ARRAY, LIST, DICT, HANDLE, BORROWED_ARRAY = range(11)
ELEMENT_TYPES = (np.float64, np.int64, np.complex128, np.bool_)
ELEMENT_INDEX_BY_KIND = {"f": 0, "i": 1, "u": 1, "c": 2, "b": 3}

# A finaliser can run anywhere, even in a forked child, so releases wait for the next call.
pending_releases: deque[int] = deque()


class Handle:
    """A reference to a Julia value, which is not garbage-collected while the handle exists.

    `call` returns handles and accepts them as arguments. They cannot be pickled.

    Parameters
    ----------
    address : int
        The address of the box in which Julia stores the value.
    """

    __slots__ = ("address",)

    def __init__(self, address: int) -> None:
        self.address = address

    def __del__(self, pending_releases: deque[int] = pending_releases) -> None:
        pending_releases.append(self.address)

    def __deepcopy__(self, memo: object = None) -> Handle:
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> NoReturn:
        raise TypeError("a handle to a Julia value cannot be pickled")


@dataclass(frozen=True)
class BorrowedArray:
    """An array that Julia reads or writes in place, and does not retain after the call.

    An output array must be in Fortran order and have one of the `ELEMENT_TYPES`.
    """

    array: np.ndarray


def pop_pending_releases() -> list[int]:
    """Return the addresses that Julia may now release, each once across all threads."""
    addresses = []
    try:
        while pending_releases:
            addresses.append(pending_releases.popleft())
    except IndexError:  # another thread emptied the queue
        pass
    return addresses


def _encode_string(value: str) -> tuple[array, array]:
    """Return the bytes of `value`, and the words that point to them."""
    buffer = array("B", value.encode(errors="surrogateescape") + b"\0")
    return buffer, array("q", (STRING, buffer.buffer_info()[0], len(buffer) - 1))


_encode_cached_string = functools.lru_cache(1024)(_encode_string)


class Message:
    """The words that encode a value, and the buffers that they point into."""

    def __init__(self, value: Any) -> None:
        self.words = array("q")
        self._buffers: list[Any] = []
        self.add_value(value)

    @property
    def address(self) -> int:
        return self.words.buffer_info()[0]

    def add_value(self, value: Any) -> None:
        words = self.words
        if isinstance(value, str):
            buffer, string_words = (
                _encode_cached_string(value) if len(value) < 100 else _encode_string(value)
            )
            self._buffers.append(buffer)
            words.extend(string_words)
        elif isinstance(value, (float, np.floating)):
            words.frombytes(struct.pack("qd", FLOAT, value))
        elif isinstance(value, dict) and all(isinstance(key, str) for key in value):
            words.extend((DICT, len(value)))
            for key, item in value.items():
                self.add_value(key)
                self.add_value(item)
        elif isinstance(value, Handle):
            words.extend((HANDLE, value.address))
        elif isinstance(value, BorrowedArray):
            self._add_array(value.array, BORROWED_ARRAY)
        elif isinstance(value, np.ndarray):
            self._add_array(value)
        elif isinstance(value, (list, tuple)):
            words.extend((LIST, len(value)))
            for item in value:
                self.add_value(item)
        elif isinstance(value, bool | np.bool_):
            words.extend((BOOL, int(value)))
        elif isinstance(value, int | np.integer):
            words.extend((INT, int(value)))
        elif value is None:
            words.append(NONE)
        elif isinstance(value, complex | np.complexfloating):
            words.frombytes(struct.pack("qdd", COMPLEX, value.real, value.imag))
        elif isinstance(value, Mapping) and not isinstance(value, dict):
            self.add_value(dict(value))
        else:
            raise TypeError(f"cannot pass a value of type {type(value).__name__} to Julia")

    def _add_array(self, value: np.ndarray, tag: int = ARRAY) -> None:
        if value.ndim == 0:
            return self.add_value(value.item())
        element_index = ELEMENT_INDEX_BY_KIND.get(value.dtype.kind)
        if element_index is None:
            raise TypeError(f"cannot pass an array of dtype {value.dtype} to Julia")
        native_array = np.asfortranarray(value, dtype=ELEMENT_TYPES[element_index])
        self._buffers.append(native_array)
        self.words.extend(
            (tag, native_array.ctypes.data, element_index, native_array.ndim, *native_array.shape)
        )


def read_reply(address: int) -> Any:
    """Decode the reply at `address`, and queue it for release."""
    pointer = ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))
    words = iter(pointer)  # type: ignore[call-overload]
    reply_address = next(words)
    try:
        return _decode_value(words)
    finally:
        pending_releases.append(reply_address)


def _decode_value(words: Iterator[int]) -> Any:
    tag = next(words)
    if tag == NONE:
        return None
    payload = next(words)
    if tag == BOOL:
        return bool(payload)
    if tag == INT:
        return payload
    if tag == FLOAT:
        return _decode_float(payload)
    if tag == COMPLEX:
        return complex(_decode_float(payload), _decode_float(next(words)))
    if tag == STRING:
        return ctypes.string_at(payload, next(words)).decode(errors="surrogateescape")
    if tag == ARRAY:
        element_type = ELEMENT_TYPES[next(words)]
        values = np.empty([next(words) for _ in range(next(words))], element_type, order="F")
        ctypes.memmove(values.ctypes.data, payload, values.nbytes)
        return values
    if tag == LIST:
        return [_decode_value(words) for _ in range(payload)]
    if tag == DICT:
        return {_decode_value(words): _decode_value(words) for _ in range(payload)}
    return Handle(payload)


def _decode_float(word: int) -> float:
    return struct.unpack("d", struct.pack("q", word))[0]
