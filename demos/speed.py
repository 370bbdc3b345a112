"""Measure stiefel_spca against its rivals, both sides in one run, on one thread.

Each line gives a figure, its target and whether that is met. With --quick the problems are tiny,
so the targets do not apply. docs/performance.md describes the method.
"""

import importlib
import pkgutil
from itertools import chain

from threadpoolctl import threadpool_limits

import benchmarks
from support.common import parser, save_rows

FILES = {
    "certificates": ["matrices.npz", "tables.npz", "khan.npz"],
    "main_job": [
        "faces_gt.npz",
        "tables.npz",
        "complex_mri_brain.npz",
        "anomalies.npz",
        "khan.npz",
    ],
    "fused": ["octane.csv", "faces_gt.npz"],
    "khan": ["khan.npz"],
    "supports": ["khan.npz"],
    "images": ["faces_gt.npz"],
    "real": ["faces_gt.npz", "khan.npz", "complex_mri_brain.npz"],
    "stream": ["faces_gt.npz"],
    "outliers": ["strangers.npz", "tables.npz"],
    "tables": ["tables.npz", "anomalies.npz"],
}


def main() -> None:
    topics = [m.name for m in pkgutil.iter_modules(benchmarks.__path__)]
    options = parser(
        __doc__,
        data="a folder with the data sets that the topics read: "
        + ", ".join(sorted({*chain(*FILES.values())})),
    )
    options.add_argument("topics", nargs="*", help=f"any of {', '.join(topics)} (default: all)")
    arguments = options.parse_args()
    if unknown := sorted(set(arguments.topics) - set(topics)):
        options.error(f"no benchmark named {', '.join(unknown)}; choose from {', '.join(topics)}")
    topics = arguments.topics or topics
    files = {
        topic: [arguments.data / name for name in FILES[topic]]
        for topic in FILES
        if arguments.data and topic in topics
    }
    for path in chain(*files.values()):
        if not path.is_file():
            options.error(
                f"--data {arguments.data} has no {path.name}; add it, or leave --data out"
            )
    table = []
    for topic in topics:
        module = importlib.import_module(f"benchmarks.{topic}")
        print(f"\n{topic}")
        with threadpool_limits(1):
            for row in module.run(arguments.quick, *files.get(topic, [])):
                verdict = "" if arguments.quick else row.verdict
                print(f"  {row.case:<64}{row.value:>9.3g}  {verdict:<15}{row.detail}", flush=True)
                table.append({"topic": topic, **vars(row), "verdict": verdict})
    save_rows(table, arguments.out, "speed")


if __name__ == "__main__":
    main()
