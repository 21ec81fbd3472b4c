"""Expands `--flagfile` arguments. Unlike absl, it resolves a nested flagfile against the file that names it."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from absl import flags

from tftrack.atomic import create_directory_atomically

_DIRECTORY_NAME = "experiments"
_PACKAGE = Path(__file__).resolve().parents[1]
# The shipped flagfiles are inside the package in a wheel, and beside it in a checkout.
_SHIPPED_ROOT = _PACKAGE if (_PACKAGE / _DIRECTORY_NAME).is_dir() else _PACKAGE.parent


def expand_flagfiles(arguments: Iterable[str], include_stack: tuple[Path, ...] = ()) -> list[str]:
    """Replaces each `--flagfile=PATH` by the file's lines, recursively, without blank lines and comments.

    Args:
        include_stack: the flagfiles that are being expanded, outermost first.
    """
    expanded, remaining = list[str](), iter(arguments)
    for argument in remaining:
        flag, separator, value = argument.partition("=")
        if argument == "--":
            expanded += [argument, *remaining]
        elif flag in ("--flagfile", "-flagfile"):
            from tftrack.io.tables import read_text  # Imports NumPy, which `--help` does not need.

            path = _resolve_flagfile(value if separator else next(remaining, ""), include_stack)
            lines = map(str.strip, read_text(path).splitlines())
            file_arguments = (line for line in lines if line and not line.startswith(("#", "//")))
            expanded += expand_flagfiles(file_arguments, (*include_stack, path))
        else:
            expanded.append(argument)
    return expanded


def copy_flagfiles(output_directory: Path) -> None:
    """Copies the shipped flagfiles to a new or empty directory."""
    with create_directory_atomically(output_directory) as temporary_directory:
        shutil.copytree(_SHIPPED_ROOT / _DIRECTORY_NAME, temporary_directory, dirs_exist_ok=True)


def _resolve_flagfile(name: str, include_stack: tuple[Path, ...]) -> Path:
    """Searches the including file's directory, then the working directory, then the shipped flagfiles.

    A path that starts with `experiments/` also refers to the `experiments` directory that holds the including file.
    """
    path = Path(name).expanduser()
    roots = [Path()]
    if include_stack:
        ancestors = include_stack[-1].parents
        roots[:0] = [ancestors[0], *(ancestor.parent for ancestor in ancestors if path.parts[:1] == (ancestor.name,))]
    if path.parts[:1] == (_DIRECTORY_NAME,):
        roots.append(_SHIPPED_ROOT)
    origin = f", named in {include_stack[-1]}," if include_stack else ""
    candidates = [(root / path).absolute() for root in roots if (root / path).exists() and not (root / path).is_dir()]
    for candidate in candidates:
        if not any(map(candidate.samefile, include_stack)):
            return candidate
    problem = "includes itself" if candidates else "is not an existing file"
    raise flags.CantOpenFlagFileError(f"the flagfile {name!r}{origin} {problem}")
