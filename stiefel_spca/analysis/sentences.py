"""What is said to the user. The terminal shows a fact with its advice, and a report without."""

from collections.abc import Sequence
from typing import Self


class Sentence(str):
    """A `fact`, with any advice on options in brackets after it. It has no full stop."""

    fact: str

    def __new__(cls, fact: str, advice: str = "") -> Self:
        sentence = super().__new__(cls, f"{fact} ({advice})" if advice else fact)
        sentence.fact = fact
        return sentence


def for_a_reader(sentences: Sequence[str]) -> list[str]:
    """Whole sentences, without their advice."""
    facts = (each.fact if isinstance(each, Sentence) else each for each in sentences)
    return [f"{fact[0].upper()}{fact[1:]}." for fact in facts]


def in_words(noun: str, items: Sequence[object], most: int = 5) -> str:
    """Such as "lines 3, 4 and 7"."""
    shown = [str(item) for item in items[:most]]
    if len(items) > most:
        shown.append(f"{len(items) - most:,} more")
    listed = " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
    if not noun:
        return listed
    return f"{noun}s {listed}" if len(items) > 1 else f"{noun} {listed}"


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figure(value: float) -> str:
    """A measurement to three digits, or whole if it is in the thousands."""
    return f"{value:,.0f}" if 999 < abs(value) < 1e9 else f"{value + 0.0:.3g}"
