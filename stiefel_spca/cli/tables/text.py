"""Delimited text: charset-normalizer decodes it, CleverCSV finds its separator, Arrow splits it."""

import gzip
import re
from collections import defaultdict
from itertools import compress
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from stiefel_spca.analysis.sentences import Sentence
from stiefel_spca.cli.tables.file_cells import COMMENT, HEAD, Cells
from stiefel_spca.cli.tables.formats import START, refuse_binary, refuse_other_format
from stiefel_spca.cli.tables.refusals import opening, refuse_past
from stiefel_spca.files import require

MAX_BYTES = 10**9
_MARKS = ",;\t|"
_SAMPLE = 5000  # the separator is judged from about this many characters
_NUMBER = r"[-+]?(\d+([.,]\d+|\.)?|\.\d+)([eE][-+]?\d+)?"
_SPACED = re.compile(rf"(?<!\S)(?!-?\d{{1,3}} \d{{3}}\b(?!\.)){_NUMBER} +(?={_NUMBER}(?!\S))")


def text_cells(
    path: Path, encoding: str | None, separator: str | None, header: int | None, notes: list[str]
) -> tuple[Cells, str]:
    """The rows of a text file, and what separates their cells."""
    data = _contents(path)
    refuse_other_format(path, data[:START])  # now that it is unpacked
    refuse_binary(data[:START])
    text = _decoded(data, encoding, notes)
    del data
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    sample = _sample(text)
    separator = separator or _separator(sample)
    if separator == " " and header is None:
        text = _with_phrases_settled(text, notes)
    data, mark = text.encode(), separator.encode()
    del text
    if separator == " ":
        data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
    elif b" " in data and mark + b" " in data:
        data = re.sub(re.escape(mark) + b' +"', mark + b'"', data)  # Arrow wants the quote first
    width = mode(len(line.split(None if separator == " " else separator)) for line in sample)
    if not data.endswith(b"\n"):
        data += b"\n"
    cells = _split(data, separator, width)
    return cells._replace(quoted=_quoted_digits(sample, separator)), separator


def _contents(path: Path) -> bytes:
    """The file's bytes, which are measured piece by piece before they are held."""
    packed = path.suffix.lower() == ".gz"
    refuse_past(path.stat().st_size, MAX_BYTES, "bytes")
    size = cells = 0
    with gzip.open(path) if packed else path.open("rb") as file:
        while True:
            with opening("a .gz file" if packed else "text"):
                piece = file.read(2**22)
            if not piece:
                file.seek(0)
                return file.read()
            some = piece[:_SAMPLE]  # a low estimate of the cells, which are counted once split
            count = max(*map(some.count, f"{_MARKS}\n".encode()), len(re.findall(rb" -?\d", some)))
            size += len(piece)
            cells += 9 * count * len(piece) // (10 * len(some))
            refuse_past(size, MAX_BYTES, "bytes when unpacked")
            refuse_past(cells)


def _decoded(data: bytes, encoding: str | None, notes: list[str]) -> str:
    if encoding is None:
        # Given all encodings, the detector misreads short files. It may also rank cp1252 above
        # valid UTF-8, so this order decides among those that fit.
        usual = ["utf_8", "utf_16", "cp1252"]
        found = require("charset_normalizer").from_bytes(
            data, cp_isolation=usual, threshold=np.inf, preemptive_behaviour=False
        )
        best = min(found, key=lambda match: usual.index(match.encoding), default=None)
        text = "\0" if best is None else str(best)
        if best is not None and best.encoding != "utf_8":
            fact = f"read it as {best.encoding.replace('_', '-')}"
            notes.append(Sentence(fact, "else pass --encoding"))
    else:
        try:
            text = data.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"--encoding {encoding} fails ({error}); pass another") from None
    if 0 < 10 * text.count("\0") < len(text):  # as a logger leaves when its power fails
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"line {line} holds zero bytes, which are no text; delete them")
    if "\0" in text:
        raise ValueError(
            f"it is not text in {encoding or 'UTF-8, UTF-16 or cp1252'}; pass its --encoding, "
            "or save it as CSV, Excel, Parquet or .npy"
        )
    return text.removeprefix("\ufeff")


def _sample(text: str) -> list[str]:
    """The middle of the first lines, where neither a title nor a footnote is likely."""
    lines: list[str] = []
    for found in re.finditer(r"[^\n]+", text):
        if found[0].strip() and not re.match(COMMENT, found[0]):
            lines.append(found[0].strip(" "))
        if len(lines) == HEAD:
            break
    lines = lines or [text[-_SAMPLE:].strip().rpartition("\n")[2] or ","]
    sizes = np.array(list(map(len, lines)))
    offsets = np.abs(np.cumsum(sizes) - sizes / 2 - sizes.sum() / 2)
    return list(compress(lines, offsets <= max(_SAMPLE / 2, sizes.max())))


def _separator(lines: list[str]) -> str:
    """CleverCSV's separator, unless runs of spaces or tabs align the columns."""
    dialect = require("clevercsv").Detector().detect("\n".join(lines), delimiters=_MARKS)
    mark = dialect and dialect.delimiter
    lines = [re.sub(r'"[^"]*"', "0", line) for line in lines]  # what is quoted parts no cells
    spaced = [len(_SPACED.findall(line)) for line in lines]
    cut = [len(re.findall(r"(?<!\d),|,(?!\d)|[;\t|]", line)) for line in lines]
    tabs = {line.count("\t") for line in lines}
    words = {len(line.split()) for line in lines}
    tabbed = mark == "\t" and len(tabs) > len(words) == 1
    aligned = tabbed or np.median(np.subtract(spaced, cut)) > 0
    return " " if aligned or not mark else mark


def _quoted_digits(lines: list[str], separator: str) -> tuple[int, ...]:
    """The columns whose digits are in quotes beside numbers that are not, as R marks text."""
    lines = lines[len(lines) // 2 :]  # below any header
    rows = [re.sub(r'"(?!\d+")[^"]*"|("\d+")', r"\1", line) for line in lines]
    cells = (row.split(None if separator == " " else separator) for row in rows)
    columns = list(zip(*cells, strict=False))
    quoted = [j for j, own in enumerate(columns) if all(cell.startswith('"') for cell in own)]
    bare = sum(any(re.fullmatch(_NUMBER, cell) for cell in own) for own in columns if quoted)
    return tuple(quoted) if bare >= len(quoted) else ()


def _with_phrases_settled(text: str, notes: list[str]) -> str:
    """In columns that are aligned by spaces, a name such as "Dew point" has a space of its own.

    If the header's wider gaps show the columns, its names get quotes. If it has two rows whose
    words do not each match the columns, only the eye can read it, and it is emptied.
    """
    lines = text[: 10 * _SAMPLE].split("\n")[:-1]
    first = next((i for i, line in enumerate(lines) if _is_data(line)), 0)
    if not first or '"' in lines[first - 1] + lines[first]:
        return text
    width = len(lines[first].split())
    above, last = (line.lstrip("#").strip() for line in ["", *lines][first - 1 : first + 1])
    phrases = re.split(r"\s\s+", last)
    if len(phrases) in (1, len(last.split())):
        return text
    below = text[sum(len(line) + 1 for line in lines[:first]) :]
    if len(phrases) == width:
        names = " ".join(f'"{phrase}"' for phrase in phrases)
        return "\n".join([*lines[: first - 1], names, below])
    if "  " not in above or len(above.split()) == len(last.split()) == width:
        if len(last.split()) == width and not _stands_over(lines[first - 1], lines[first]):
            fact = f"took each word on line {first} as a name, though some may form a phrase"
            notes.append(Sentence(fact, "else give each column a name of one word"))
        return text
    notes.append(f"could not match the words above line {first + 1} to the columns")
    return "\n" * first + below


def _stands_over(header: str, row: str) -> bool:
    """Whether each word of a header is flush with the left or the right of its cell in a row."""
    words = re.finditer(r"\S+", re.sub(r"^#+", lambda marks: " " * len(marks[0]), header))
    pairs = zip(words, re.finditer(r"\S+", row), strict=False)
    return all(word.start() == cell.start() or word.end() == cell.end() for word, cell in pairs)


def _is_data(line: str) -> bool:
    words = line.split()
    numbers = sum(bool(re.fullmatch(_NUMBER, word)) for word in words)
    return 2 * numbers > len(words) > 1 and not re.match(COMMENT, line)


def _split(data: bytes, separator: str, width: int) -> Cells:
    """Arrow reads rows of one length at a time, beginning with the likeliest `width`."""
    others = defaultdict(list)

    def defer(row: Any) -> str:
        others[row.actual_columns].append(row)
        return "skip"

    def read(data: bytes, width: int) -> Any:
        names = list(map(str, range(width)))
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            csv.ParseOptions(
                delimiter=separator, ignore_empty_lines=False, invalid_row_handler=defer
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        return [chunk for column in table.columns for chunk in column.chunks]

    n_lines = data.count(b"\n")
    refuse_past(n_lines * width)
    chunks = read(data, width)
    groups = [(size, np.array([row.number - 1 for row in rows])) for size, rows in others.items()]
    odd = [i for _, rows in groups for i in rows]
    n = sum(map(len, chunks)) // width + len(odd)
    groups.insert(0, (width, np.delete(np.arange(n), odd)))
    for size, deferred in list(others.items()):
        chunks += read("".join(f"{row.text}\n" for row in deferred).encode(), size)

    text = pa.concat_arrays(chunks)
    breaks = compute.count_substring(text, "\n").to_numpy() if n < n_lines else None
    starts, strides, lengths, counts = np.zeros((4, n), int)
    cells = Cells(text, None, starts, strides, lengths, counts, np.arange(1, n + 1))
    text = compute.utf8_trim_whitespace(text)
    filled = compute.binary_length(text).to_numpy() > 0
    spans = np.ones(n, int)  # how many lines each row takes
    start = 0
    for size, rows in groups:
        part = slice(start, start + size * len(rows))
        starts[rows] = start + np.arange(len(rows))
        strides[rows] = len(rows)
        lengths[rows] = size
        counts[rows] = filled[part].reshape(size, -1).sum(axis=0)
        start = part.stop
        if breaks is not None:
            spans[rows] += breaks[part].reshape(size, -1).sum(axis=0)
    cells.lines[1:] = 1 + np.cumsum(spans[:-1])
    lines = data.split(b"\n") if n < n_lines else []
    for i in np.flatnonzero(spans > 1).tolist():  # Arrow lets an open quote swallow later rows
        source = b"\n".join(lines[cells.lines[i] - 1 : cells.lines[i] - 1 + spans[i]]).decode()
        if any('"' + c.replace('"', '""') + '"' not in source for c in cells.row(i) if "\n" in c):
            raise ValueError(f"line {cells.lines[i]} is not valid CSV; close its quotes")
    return cells._replace(text=text)
