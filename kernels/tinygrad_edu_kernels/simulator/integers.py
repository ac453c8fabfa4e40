"""What PTX does with integers and their bits that NumPy has no function for."""

from __future__ import annotations

import numpy as np

from .ptx import Values

_LOW_HALF = np.uint64(0xFFFFFFFF)


def unsigned(x: Values) -> Values:
    return x.view(f"u{x.itemsize}")


def wide_product(a: Values, b: Values) -> Values:
    return np.multiply(a, b, dtype=f"{a.dtype.kind}{2 * a.itemsize}")


def high_product(a: Values, b: Values) -> Values:
    """The upper half of the full product."""
    if a.itemsize < 8:
        return (wide_product(a, b) >> 8 * a.itemsize).astype(a.dtype)
    (a_high, a_low), (b_high, b_low) = ((unsigned(x) >> 32, unsigned(x) & _LOW_HALF) for x in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 32)
    high = a_high * b_high + (middle >> 32) + ((a_low * b_high + (middle & _LOW_HALF)) >> 32)
    return high.view(a.dtype) - b * (a < 0) - a * (b < 0)


def product_of_24_bits(a: Values, b: Values) -> Values:
    return (a << 8 >> 8) * (b << 8 >> 8)


def quotient(a: Values, b: Values) -> Values:
    """C rounds towards zero, where Python rounds down."""
    return (a - np.fmod(a, b)) // b


def shift_left(a: Values, count: Values) -> Values:
    return a << np.minimum(count, 8 * a.itemsize).astype(a.dtype)


def shift_right(a: Values, count: Values) -> Values:
    return a >> np.minimum(count, 8 * a.itemsize).astype(a.dtype)


def funnel_shift(low: Values, high: Values, count: Values, left: bool, wrap: bool) -> Values:
    both, count = high.astype(np.uint64) << 32 | low, count & 31 if wrap else np.minimum(count, 32)
    return (both << count >> 32 if left else both >> count).astype(np.uint32)


def bit_length(a: Values) -> Values:
    for distance in (1, 2, 4, 8, 16, 32):
        a = a | a >> distance
    return np.bitwise_count(a).astype(np.uint32)


def reverse_bits(a: Values) -> Values:
    return np.packbits(np.unpackbits(a.byteswap().view(np.uint8)), bitorder="little").view(a.dtype)


def extract_bits(a: Values, start: Values, length: Values) -> Values:
    bits = 8 * a.itemsize
    start, end = start & 255, np.minimum((start & 255) + (length & 255), bits)
    field = shift_right(shift_left(a, bits - end), bits - end + start)  # For a signed type, this spreads the sign.
    return np.where(length & 255, field, 0)


def insert_bits(field: Values, a: Values, start: Values, length: Values) -> Values:
    mask = shift_left(shift_left(np.ones(1, a.dtype), length & 255) - 1, start & 255)
    return a & ~mask | shift_left(field, start & 255) & mask


def permute_bytes(low: Values, high: Values, selectors: Values) -> Values:
    """Each four bits of `selectors` pick one of eight bytes, or with their top bit, that byte's sign."""
    both, result = high.astype(np.uint64) << 32 | low, np.zeros(1, np.uint64)
    for position in range(4):
        selector = selectors >> 4 * position
        byte = both >> 8 * (selector & 7) & 255
        result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * position
    return result.astype(np.uint32)


def look_up_bits(a: Values, b: Values, c: Values, table: Values) -> Values:
    """Any function of three bits, given by its truth table."""
    result = np.zeros(1, a.dtype)
    for row in range(8):
        if table[0] >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result
