"""A progress display for a long job that has named stages."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from stiefel_spca.checks import flag


@contextmanager
def stages(count: int, progress: bool = True) -> Iterator[Callable[[str], None]]:
    """Yield a function that announces the start of a stage.

    On a terminal it advances a bar with a clock. Elsewhere it prints one line for each stage.
    """
    if not flag(progress, "progress"):
        yield lambda name: None
        return
    from tqdm import tqdm

    layout = "{desc:<18} |{bar:20}| {elapsed}"
    bar = tqdm(total=count, bar_format=layout, leave=False, disable=not sys.stderr.isatty())
    done = Event()
    begun: list[str] = []

    def begin(name: str) -> None:
        if begun:
            bar.update()  # the previous stage is complete
        begun.append(name)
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
