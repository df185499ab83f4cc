"""NumPy's .npy files."""

import tokenize
from pathlib import Path

import numpy as np

from fusjax.errors import InputError


def map_array(path: str | Path) -> np.ndarray:
    """A .npy file as a read-only array that stays on disk."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, OverflowError, TypeError, SyntaxError, tokenize.TokenError):
        raise InputError(
            f"{path}: not a whole .npy file of numbers; save it again with numpy.save"
        ) from None
