"""Replaces a file atomically, without making its content readable to more users."""

import os
import secrets
import stat
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from memistor._typing import PathLike

# Ctrl-C cannot interrupt `fsync`, so no call may have much data to flush.
_MAX_UNSYNCED_BYTES = 2**25


@contextmanager
def open_atomically(path: PathLike) -> Iterator[Callable[[Buffer], None]]:
    """Yield a function that writes to a temporary file, which replaces `path` on success."""
    target_status = _get_target_status(Path(path))
    target = Path(path).resolve()
    temporary_path = target.with_name(f".memistor-{secrets.token_hex(8)}")
    # A reader that opens the file before a `chmod` keeps its access, so it starts out private.
    mode = 0o666 if target_status is None else 0o600
    unsynced_byte_count = 0

    def sync_file() -> None:
        nonlocal unsynced_byte_count
        file.flush()
        os.fsync(file.fileno())
        unsynced_byte_count = 0

    def write_chunk(chunk: Buffer) -> None:
        nonlocal unsynced_byte_count
        unsynced_byte_count += file.write(chunk)
        if unsynced_byte_count >= _MAX_UNSYNCED_BYTES:
            sync_file()

    try:
        with open(
            temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)
        ) as file:
            if target_status is not None:
                _copy_permissions(target_status, temporary_path)
            yield write_chunk
            sync_file()
        temporary_path.replace(target)
    except OSError as error:
        # Report the destination, not the temporary file.
        raise type(error)(error.errno, error.strerror or str(error), str(target)) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def _get_target_status(path: Path) -> os.stat_result | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    # For a directory, the rename raises the usual `OSError`.
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise ValueError(f"path must be a regular file; got {path}, which is a special file.")
    return status


def _copy_permissions(target_status: os.stat_result, path: Path) -> None:
    mode = stat.S_IMODE(target_status.st_mode)
    if path.stat().st_gid != target_status.st_gid:
        try:
            os.chown(path, -1, target_status.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # These bits would apply to another group.
    path.chmod(mode)
