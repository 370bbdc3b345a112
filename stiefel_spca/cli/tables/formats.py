"""The formats of files: those that are read, and the names of others that users may bring."""

import re
from pathlib import Path
from typing import NamedTuple

FORMATS = "CSV or other text (also .gz), Excel, Parquet or .npy"
WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls"), (".parquet", ".pq")
START = 4096  # a format is recognised from this many bytes
_EXPORT = f"export its table as {FORMATS}"


class _Format(NamedTuple):
    name: str
    suffixes: str
    start: bytes | None = None  # a regular expression for its first bytes, whatever its suffix
    cure: str = _EXPORT


# These only put a name to a refusal. A binary file of any other format is refused as well.
_OTHERS = [
    _Format("Stata", ".dta", rb"<stata_dta>"),
    _Format("SPSS", ".sav .zsav .por", rb"\$FL[23]"),
    _Format("SAS", ".sas7bdat .xpt", rb"HEADER RECORD\*{7}"),
    _Format("R data", ".rds .rda .rdata", rb"RD[AX]\d\n"),
    _Format("MATLAB", ".mat", rb"MATLAB \d\.\d MAT-file"),
    _Format("HDF5 or NetCDF", ".h5 .hdf5 .h5ad .loom .nc", rb"\x89HDF|CDF[\x01\x02\x05]"),
    _Format("Feather", ".feather .arrow", rb"ARROW1\0"),
    _Format("SQLite", ".sqlite .sqlite3", rb"SQLite format 3\0"),
    _Format("Python objects", ".pkl .pickle .npz"),
    _Format("another kind of spreadsheet", ".xlsb .ods .numbers"),
    _Format("PDF", ".pdf", rb"%PDF-\d"),
    _Format("Matrix Market", ".mtx", rb"%%MatrixMarket"),
    _Format("JCAMP-DX", ".jdx", rb"(?s)##TITLE=.*##JCAMP-DX"),
    _Format("JSON", ".json .jsonl .ndjson", rb'[\[\s]*\{\s*"[^"]*"\s*:|\[\s*\[\s*[-"\d]'),
    _Format("HTML or XML", ".html .htm .xml", rb"(?i)\s*<(!doctype|html|table|\?xml)\b"),
    _Format("an archive", ".zip .bz2 .xz .zst .7z .rar .tar .tgz", cure="unpack it"),
]
# Formats that are read, but only under their own suffixes.
_MISNAMED = {
    rb"PK\x03\x04": "a workbook or a zip archive; give it the suffix .xlsx, or unpack it",
    rb"\xd0\xcf\x11\xe0": "an old or an encrypted workbook; save it as .xlsx, with no password",
    rb"PAR1\x15": "a Parquet file; give it the suffix .parquet",
    rb"\x93NUMPY": "a NumPy array; give it the suffix .npy",
    rb"\x1f\x8b": "packed by gzip; give it the suffix .gz, or unpack it",
}


def refuse_other_format(path: Path, start: bytes) -> None:
    """Name a format that is not read, by the file's suffix or by its first bytes."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    start = start.removeprefix(b"\xef\xbb\xbf")  # the byte-order mark of UTF-8
    for other in _OTHERS:
        if suffix in other.suffixes.split():
            raise ValueError(f"{suffix} files are not read ({other.name}); {other.cure}")
        if other.start and re.match(other.start, start):
            raise ValueError(f"its format, {other.name}, is not read; {other.cure}")


def refuse_binary(start: bytes) -> None:
    """Refuse the first bytes of a file that should be text, if no encoding can make them so."""
    for signature, what in _MISNAMED.items():
        if re.match(signature, start):
            raise ValueError(f"it is not text, but {what}")
    if b"\0" not in start:
        return
    # Text with zero bytes is in UTF-16 or UTF-32, or has a few stray ones. Read in the right way,
    # it is mostly plain, though names in another script may fill some of it.
    wide = [start.decode(f"utf-{form}", "replace") for form in ("16le", "16be", "32le", "32be")]
    if max(map(_plain_share, wide)) < 0.25 and _plain_share(start.decode("latin-1")) < 0.9:
        raise ValueError(f"it is a binary file, in a format that is not read; {_EXPORT}")


def _plain_share(text: str) -> float:
    return len(re.findall(r"[\t\n\r -~]", text)) / len(text)
