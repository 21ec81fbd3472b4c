"""Atomic writes of files and directories, and locks that give an output to one process at a time."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from tftrack.errors import InputError

DIRECTORY_LOCK_NAME = ".tftrack.lock"


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a hidden temporary path with the same suffix, which replaces `path` if the block succeeds."""
    if is_device(Path(path)):
        yield Path(path)
        return
    path = Path(path).resolve()  # Replace a symlink's target, not the symlink.
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.stem}.{secrets.token_hex(4)}{path.suffix}")
    try:
        yield temporary_path
        commit_file(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def atomic_open(path: str | os.PathLike[str], mode: str = "w") -> Iterator[IO[Any]]:
    """Opens `path` through `atomic_path`, with mode "w" (UTF-8) or "wb"."""
    encoding = None if "b" in mode else "utf-8"
    with atomic_path(path) as temporary_path, temporary_path.open(mode, encoding=encoding) as file:
        yield file


@contextmanager
def create_directory_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary directory that is renamed to `path` if the block succeeds. `path` must be absent or empty."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not an empty directory: choose another output")
    path = path.resolve()
    temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    temporary_path.mkdir(parents=True)
    try:
        yield temporary_path
        if path.exists():
            path.rmdir()  # Fails, and keeps them, if files have appeared there in the meantime.
        temporary_path.rename(path)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)


def is_device(path: Path) -> bool:
    """Returns whether `path` is a device or a pipe, such as /dev/null, which is written to but never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def commit_file(temporary_path: Path, path: Path) -> None:
    """Flushes `temporary_path` to disk and renames it to `path`."""
    with temporary_path.open("r+b") as file:
        os.fsync(file.fileno())
    temporary_path.replace(path)


@contextmanager
def lock_output(path: str | os.PathLike[str], *, is_directory: bool = False) -> Iterator[None]:
    """Holds an exclusive lock on an output file or directory, which need not exist.

    The operating system releases the lock when its process dies, so a stale lock file blocks nothing. The lock file
    is `.NAME.lock` beside a file, or `DIRECTORY_LOCK_NAME` inside a directory. It is deleted on exit, and so are the
    directories that were created for it if they are empty.

    Raises:
        InputError: another run holds the lock.
    """
    import filelock  # Imports asyncio, which `import tftrack` does not need.

    resolved_path = Path(path).resolve()
    lock_path = (
        resolved_path / DIRECTORY_LOCK_NAME if is_directory else resolved_path.with_name(f".{resolved_path.name}.lock")
    )
    with ExitStack() as stack:
        for directory in reversed(lock_path.parents):
            if not directory.exists():
                stack.callback(_remove_if_empty, directory)
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(filelock.FileLock(lock_path, timeout=0))
        except filelock.Timeout:
            raise InputError(f"{path} is locked by another run: wait for it to end, or use another path") from None
        try:
            yield
        finally:
            # Unlink before releasing, so that no process locks a file that is about to be deleted. Windows cannot
            # unlink an open file; there, filelock does so on release.
            with suppress(OSError):
                lock_path.unlink()


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
