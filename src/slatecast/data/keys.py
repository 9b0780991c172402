"""Hashes and random numbers that are the same in every version, engine and row order."""

import zlib

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys

#: 2⁶⁴ over the golden ratio. It is odd, so multiplying by it loses no bit.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mix(values: Keys) -> Keys:
    """The SplitMix64 scrambler (Steele et al., 2014): one to one, and every bit moves."""
    mixed = values + GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def stable_hash(values: pl.Series) -> Keys:
    """A whole number hashes like its text, so that a log's file format changes nothing."""
    if values.dtype.is_float():
        return mix((values.to_numpy() + 0.0).view(np.uint64))  # + 0.0 turns -0 into 0
    if values.dtype == pl.Int64 and not values.null_count():
        return mix(values.to_numpy().view(np.uint64))
    whole = values.cast(pl.Int64, strict=False)
    raw = whole.fill_null(0).to_numpy().astype(np.uint64)
    if whole.null_count():
        is_text = whole.is_null()
        texts = values.filter(is_text).cast(pl.String).fill_null("").cast(pl.Binary)
        firsts, numbers = factorised(texts.hash().to_numpy())
        sums = np.fromiter(map(zlib.crc32, texts.gather(firsts).to_list()), np.uint64, len(firsts))
        raw[is_text.to_numpy()] = sums[numbers]
    return mix(raw)


def content_hash(rows: pl.DataFrame) -> Keys:
    """One hash of all the values in each row."""
    key = np.zeros(rows.height, np.uint64)
    for name in sorted(rows.columns):
        key = key * GOLDEN + stable_hash(rows.get_column(name))
    return key


def row_hashes(values: Keys) -> Keys:
    """A hash of each row of a matrix of hashes or counts, in which order matters."""
    steps = mix(np.arange(values.shape[1], dtype=np.uint64))
    return mix(values @ (steps | np.uint64(1)))


def factorised(keys: Keys) -> tuple[Ints, Ints]:
    """A place of each distinct key, in rising order, and the number of each key among those.

    `np.unique` takes twice as long, to find the first place.
    """
    order = keys.argsort()
    rising, is_new = keys[order], np.ones(len(keys), dtype=bool)
    is_new[1:] = rising[1:] != rising[:-1]
    numbers = np.empty_like(order)
    numbers[order] = is_new.cumsum() - 1
    return order[is_new], numbers


def sorted_with_order(numbers: Ints, blocks: int = 1) -> tuple[Ints, Ints]:
    """A stable order, and the numbers in it. It is fastest if each has room for its place.

    They may come in so many equal `blocks`, each wholly below the next.
    """
    low, bits = int(numbers.min()), len(numbers).bit_length()
    if int(numbers.max()) - low >= 1 << 63 - bits:
        return (order := numbers.argsort(stable=True)), numbers[order]
    packed = numbers - low << bits | np.arange(len(numbers))
    packed.reshape(blocks, -1).sort()
    return packed & (1 << bits) - 1, (packed >> bits) + low


def uniforms(keys: Keys, seed: int, count: int) -> Floats:
    """`count` numbers in [0, 1) for each key."""
    steps = mix(mix(np.full(count, seed, np.uint64)) ^ np.arange(count, dtype=np.uint64))
    return (mix(keys[:, None] ^ steps) >> np.uint64(11)) * 2.0**-53
