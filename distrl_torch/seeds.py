"""Independent seeds from one seed."""

import hashlib


def derive_seed(seed: int, *labels: object) -> int:
    """A 31-bit seed for the random stream that `labels` name. Nearby seeds share no stream."""
    digest = hashlib.blake2b(repr((int(seed), *labels)).encode(), digest_size=4).digest()
    return int.from_bytes(digest) >> 1
