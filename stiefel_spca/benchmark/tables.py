"""Tables as text and as LaTeX. A user's label stays text in both."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

# A title, and rows of cells. A cell is text, or a formatted mean and perhaps its deviation.
Cell = str | list[str]
Section = tuple[str, list[list[Cell]]]

_SPECIAL = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`"},  # they would join what stands before them
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "ℓ": r"$\ell$",
    "−": "$-$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    **{sign: sign for sign in "ßæÆøØłŁœŒ×±·°–—"},  # pdflatex knows these without a package
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"


def title(setting: Mapping[str, Any]) -> str:
    """Such as "p = 128, k = 4"."""
    return ", ".join(f"{name} = {shown(value)}" for name, value in setting.items())


def shown(value: Any) -> Any:
    """A setting's value for a table: a number, or text without an address."""
    if isinstance(value, Number | str):
        return value
    shows_address = type(value).__repr__ is object.__repr__
    text = type(value).__name__ if shows_address else " ".join(str(value).split())
    return getattr(value, "__name__", text)


def aligned(rows: list[list[str]]) -> list[str]:
    """The lines of a table whose first column is set to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def as_text(header: list[Cell], sections: Sequence[Section]) -> list[str]:
    """The lines of a table, with each section's title above its rows."""
    rows = [header, *(row for _, own in sections for row in own)]
    lines = iter(aligned([_cells(row, str, " ± ".join) for row in rows]))
    table = [next(lines)]
    for heading, own in sections:
        table.append("")
        if heading:
            table.append(heading)
        table += [next(lines) for _ in own]
    return table


def as_booktabs(header: list[Cell], sections: Sequence[Section]) -> str:
    """The same table as a tabular."""

    def number(parts: list[str]) -> str:
        mean, *deviation = (re.sub(r"e\+?(-?)0*(\d+)", r"\\mathrm{e}{\1\2}", x) for x in parts)
        return f"${mean}" + "".join(rf"\,{{\scriptstyle\pm {d}}}" for d in deviation) + "$"

    def line(row: list[Cell]) -> str:
        return " & ".join(_cells(row, as_latex, number)) + r" \\"

    lines = [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\toprule", line(header)]
    for heading, own in sections:
        spanning = rf"\multicolumn{{{len(header)}}}{{l}}{{\textit{{{as_latex(heading)}}}}} \\"
        lines.append(r"\midrule")
        if heading:
            lines.append(spanning)
        lines += [line(row) for row in own]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _cells(row: list[Cell], text: Callable[[str], str], number: Callable[..., str]) -> list[str]:
    return [text(cell) if isinstance(cell, str) else number(cell) if cell else "--" for cell in row]


def as_latex(text: str) -> str:
    """Source that pdflatex sets as this text. A letter that its fonts lack becomes U+XXXX."""
    source = "".join(map(_letter, unicodedata.normalize("NFC", " ".join(text.split()))))
    return re.sub(r"([-'])(?=\1)", r"\1\\/", source)  # doubled, they would make a ligature


def _letter(letter: str) -> str:
    if letter in _SPECIAL:
        return _SPECIAL[letter]
    if letter.isascii() and letter.isprintable():
        return letter
    if letter in _GREEK:
        name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA").lower()
        return f"$\\{name.title() if letter.isupper() else name}$"
    parts = unicodedata.normalize("NFKD", letter)
    if parts[1:] in _ACCENTS and parts[0].isascii():
        return f"\\{_ACCENTS[parts[1]]}{{{parts[0]}}}"
    if parts != letter and not any(map(unicodedata.combining, parts)):
        return "".join(map(_letter, parts))
    return f"U+{ord(letter):04X}"
