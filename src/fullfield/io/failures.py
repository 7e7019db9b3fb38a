"""Turning whatever a library raises on a bad file into one clear message."""

from collections.abc import Iterator
from contextlib import contextmanager

from fullfield.messages import FullfieldError


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Name the file when a library fails on it: on damaged input they raise almost anything."""
    try:
        yield
    except (FullfieldError, ImportError):
        raise
    except MemoryError as error:
        raise FullfieldError(
            f"{path} does not fit in memory, or its header is damaged. Split it, or save it as NetCDF."
        ) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise FullfieldError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error
    except Exception as error:
        cause = str(getattr(error, "strerror", None) or error).strip().partition("\n")[0][:160].rstrip(".")
        raise FullfieldError(
            f"Cannot read {path} ({cause or type(error).__name__}). "
            "It may be cut short, damaged or in another format: write or copy it again."
        ) from error
