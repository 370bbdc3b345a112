"""A folder of results: a command replaces only the files that it wrote and that nobody edited.

Each command leaves a hidden record there, with the SHA-256 digest of each file that it wrote.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stiefel_spca.files import check_folder, staging


@dataclass(frozen=True)
class Output:
    """The files that a command is about to write in a folder."""

    folder: Path
    command: str
    files: Sequence[str]
    overwrite: bool
    is_command: bool = True  # or else the user is in Python, and has no flags

    def check(self, source: Path | None = None) -> None:
        """Refuse to replace the user's files, another command's, or the `source` that is read."""
        out, overwrite = (
            ("--out", "--overwrite") if self.is_command else ("folder", "overwrite=True")
        )
        check_folder(self.folder, out)
        paths = [self.folder / name for name in self.files]
        for path in paths:
            if source is not None and path.resolve() == source.resolve():
                raise ValueError(f"{path} would replace the table itself; pass another {out}")
        for path in filter(Path.is_file, paths):
            entry = _entry(path)
            if entry in self._record(self.command):
                continue
            if entry in self._record("fit"):  # the model would be left with another's report
                raise ValueError(f"{self.folder} holds the files of a fit; pass another {out}")
            if not self.overwrite:
                raise ValueError(
                    f"{path} was not written by this command, or has been edited since; pass "
                    f"another {out}, or {overwrite}"
                )

    @contextmanager
    def drafts(self, source: Path | None = None) -> Iterator[Path]:
        """A folder to write the files in. They are recorded, and take their places together.

        An unedited file of the last run that this one lacks is removed, unless it is the `source`.
        """
        earlier = self._record(self.command)
        with staging(self.folder) as drafts:
            yield drafts
            self.check()  # a file may have been edited while the command ran
            entries = [_entry(path) for path in sorted(drafts.iterdir())]
            (drafts / _record_name(self.command)).write_bytes(b"".join(entries))
        recorded = {entry.decode().split(maxsplit=1)[-1].strip() for entry in earlier}
        for path in self.folder.iterdir():
            is_stale = path.name in recorded and path.name not in self.files and path.is_file()
            if is_stale and _entry(path) in earlier and not (source and path.samefile(source)):
                path.unlink()

    @property
    def has_record(self) -> bool:
        """Whether this command has recorded its files here, which it did not up to 0.3.0."""
        return bool(self._record(self.command))

    def _record(self, command: str) -> list[bytes]:
        path = self.folder / _record_name(command)
        return path.read_bytes().splitlines(keepends=True) if path.is_file() else []


def _record_name(command: str) -> str:
    return f".stiefel-spca-{command}.sha256"


def _entry(path: Path) -> bytes:
    """A file's line in a record, as the program sha256sum writes it."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return f"{digest}  {path.name}\n".encode()
