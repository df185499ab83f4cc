"""How commands and experiments end when their input is bad."""

import contextlib
import sys
from collections.abc import Iterator

from fusjax.errors import InputError


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Turn bad input into one message and exit status 2."""
    try:
        yield
    except (InputError, OSError) as error:
        name = getattr(error, "filename", None)
        text = f"{name}: {getattr(error, 'strerror', '')}; check the path" if name else error
        print(f"fusjax: {text}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
