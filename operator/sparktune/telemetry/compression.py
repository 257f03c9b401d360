"""Decompresses a stream in any of Spark's codecs, or gzip, in bounded memory.

Spark frames lz4, snappy and lzf as their Java libraries do. Python's libraries read only the blocks inside the frames.
"""

import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from io import BufferedReader
from typing import Any

import cramjam
import lzf
import zstandard

from sparktune.spark.units import MIB
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.telemetry.limits import LIMITS

_CHUNK_BYTES = 2 * MIB
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_LZ4, _SNAPPY, _LZF = b"LZ4Block", b"\x82SNAPPY\0", b"ZV"


def decompress(file: BufferedReader) -> Iterator[bytes]:
    """Yields the plain bytes. A stream that is cut short ends with its last whole block.

    The first bytes decide the codec, because people rename logs.
    """
    head = file.peek(len(_LZ4))
    decoder = next((decoder for magic, decoder in _DECODERS.items() if head.startswith(magic)), _plain)
    try:
        yield from filter(None, decoder(file))
    except EOFError:
        return
    except (zstandard.ZstdError, zlib.error, cramjam.DecompressionError, ValueError):
        raise MetricsUnknown("the event log's compressed data is damaged") from None


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_DECODERS))


def _plain(file: BufferedReader) -> Iterator[bytes]:
    return iter(partial(file.read, _CHUNK_BYTES), b"")


def _zstd(file: BufferedReader) -> Iterator[bytes]:
    reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False)
    return iter(partial(reader.read, _CHUNK_BYTES), b"")


def _gzip(file: BufferedReader) -> Iterator[bytes]:
    inflater, data = zlib.decompressobj(_GZIP_FORMAT), b""
    while data := data or file.read(_CHUNK_BYTES // 32):
        yield inflater.decompress(data, _CHUNK_BYTES)
        data = inflater.unconsumed_tail
        if inflater.eof:
            inflater, data = zlib.decompressobj(_GZIP_FORMAT), inflater.unused_data
    yield inflater.flush()


def _lz4(file: BufferedReader) -> Iterator[bytes]:
    while True:
        magic, method, packed, plain, _checksum = _unpack(file, "<8sBIII")
        _require(magic == _LZ4 and method >> 4 in (1, 2))
        data = _take(file, packed)
        yield data if method >> 4 == 1 else bytes(cramjam.lz4.decompress_block(data, output_len=_bounded(plain)))


def _snappy(file: BufferedReader) -> Iterator[bytes]:
    while True:
        length = _take(file, 4)
        if _SNAPPY.startswith(length):  # A header of 16 bytes starts each of several concatenated streams.
            _take(file, 12)
            continue
        data = _take(file, int.from_bytes(length))
        _bounded(cramjam.snappy.decompress_raw_len(data))
        yield bytes(cramjam.snappy.decompress_raw(data))


def _lzf(file: BufferedReader) -> Iterator[bytes]:
    while True:
        magic, compressed, packed = _unpack(file, ">2sBH")
        _require(magic == _LZF and compressed in (0, 1))
        if compressed:
            (plain,) = _unpack(file, ">H")
            _require(packed and plain)
            data = lzf.decompress(_take(file, packed), plain) or b""
            _require(len(data) == plain)
            yield data
        else:
            yield _take(file, packed)


_DECODERS: dict[bytes, Callable[[BufferedReader], Iterator[bytes]]] = {
    zstandard.FRAME_HEADER: _zstd,
    b"\x1f\x8b": _gzip,
    _LZ4: _lz4,
    _SNAPPY: _snappy,
    _LZF: _lzf,
}


def _unpack(file: BufferedReader, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, _take(file, struct.calcsize(layout)))


def _take(file: BufferedReader, size: int) -> bytes:
    if len(data := file.read(_bounded(size))) < size:
        raise EOFError
    return data


def _bounded(size: int) -> int:
    if size > LIMITS.codec_block_bytes:
        raise MetricsUnknown(f"the event log declares a compressed block of over {LIMITS.codec_block_bytes // MIB} MiB")
    return size


def _require(valid: bool) -> None:
    if not valid:
        raise ValueError
