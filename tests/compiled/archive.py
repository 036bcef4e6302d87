"""The format of docs/compiled-models.md, written a second time, to make altered models."""

import struct

import onnx
from compiled.support import attribute, context_nodes

MAGIC = b"epforge\x1a"
_PIECE = 256 * 1024
_MASK = 2**64 - 1
_P1, _P2, _P3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
_P4, _P5 = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5


def _rotated(word, bits):
    word &= _MASK
    return (word << bits | word >> 64 - bits) & _MASK


def _mixed(lane, word):
    return _rotated(lane + word * _P2, 31) * _P1 & _MASK


def xxh64(data, seed=0):
    whole = len(data) // 32 * 32
    total = seed + _P5
    if whole:
        lanes = [seed + _P1 + _P2, seed + _P2, seed, seed - _P1]
        for words in struct.iter_unpack("<4Q", data[:whole]):
            lanes = list(map(_mixed, lanes, words))
        total = sum(map(_rotated, lanes, (1, 7, 12, 18)))
        for lane in lanes:
            total = (total ^ _mixed(0, lane)) * _P1 + _P4
    total, rest = total + len(data), data[whole:]
    while len(rest) >= 8:
        total = _rotated(total ^ _mixed(0, int.from_bytes(rest[:8], "little")), 27) * _P1 + _P4
        rest = rest[8:]
    if len(rest) >= 4:
        total = _rotated(total ^ int.from_bytes(rest[:4], "little") * _P1, 23) * _P2 + _P3
        rest = rest[4:]
    for byte in rest:
        total = _rotated(total ^ byte * _P5, 11) * _P1
    total &= _MASK
    total = (total ^ total >> 33) * _P2 & _MASK
    total = (total ^ total >> 29) * _P3 & _MASK
    return total ^ total >> 32


def split(data):
    """The records, as pairs of a tag and its bytes."""
    records, at = [], len(MAGIC) + 4
    while at < len(data):
        tag, size = struct.unpack_from("<4sQ", data, at)
        records.append((tag, data[at + 12 : at + 12 + size]))
        at += 12 + size + 8
    return records


def join(records, version=1):
    parts = [MAGIC + struct.pack("<I", version)]
    total = xxh64(parts[0])
    for tag, body in records:
        head = struct.pack("<4sQ", tag, len(body))
        for piece in [head, *(body[at : at + _PIECE] for at in range(0, len(body), _PIECE))]:
            total = xxh64(piece, total)
        parts += [head, body, struct.pack("<Q", total)]
    return b"".join(parts)


def word(text):
    return struct.pack("<q", len(text)) + text.encode()


def data_of(model):
    """Of a model whose data is embedded."""
    [holder] = (each for each in context_nodes(model) if attribute(each, "main_context").i)
    return attribute(holder, "ep_cache_context").s


def with_data(model, data, *, sealed):
    """A copy. With `sealed`, its nodes vouch for the new data."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for node in context_nodes(copy):
        if attribute(node, "main_context").i:
            attribute(node, "ep_cache_context").s = data
        if sealed:
            attribute(node, "notes").s = b"%d %d" % (len(data), int.from_bytes(data[-8:], "little"))
    return copy


def with_records(model, records, version=1):
    return with_data(model, join(records, version), sealed=True)
