"""The stages of a command, as it passes through them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from tqdm import tqdm


@contextmanager
def stages(count: int) -> Iterator[Callable[[str], None]]:
    """Yield the function that begins a stage: a bar with a clock or, off a terminal, a line."""
    layout = "{desc:<18} |{bar:20}| {elapsed}"
    bar = tqdm(total=count, bar_format=layout, leave=False, disable=not sys.stderr.isatty())
    done, begun = Event(), []

    def begin(name: str) -> None:
        begun.append(name)
        bar.update(len(begun) > 1)
        bar.set_description_str(name)
        if bar.disable:
            sys.stdout.flush()  # so that a log of both streams keeps their order
            print(f"[{len(begun)}/{count}] {name}", file=sys.stderr, flush=True)

    def tick() -> None:
        while not done.wait(1):
            bar.refresh()

    clock = Thread(target=tick, daemon=True)
    clock.start()
    try:
        yield begin
    finally:
        done.set()
        clock.join()
        bar.close()
