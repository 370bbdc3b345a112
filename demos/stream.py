"""The angle to the true subspace over time, through a burst of outliers and a lasting change."""

from matplotlib.figure import Figure
from sklearn.decomposition import IncrementalPCA

import stiefel_spca as spca
from stiefel_spca.plots.style import line_style
from support.changing import changing_batches
from support.clusters import angle
from support.common import parser, save_figure, save_rows


def main() -> None:
    arguments = parser(__doc__).parse_args()
    count, change, burst = (12, 6, range(3, 5)) if arguments.quick else (36, 22, range(6, 11))
    streams = {
        "Stream(robust=True)": spca.Stream(3, robust=True, half_life=70),
        "Stream": spca.Stream(3, half_life=70),
    }
    rival, records = IncrementalPCA(3), []
    for batch, (X, truth) in enumerate(changing_batches(0, count, change, burst), 1):
        found = {name: stream.update(X).result().loadings for name, stream in streams.items()}
        found["IncrementalPCA"] = rival.partial_fit(X).components_.T
        records += [
            {"batch": batch, "method": name, "degrees": angle(U, truth)}
            for name, U in found.items()
        ]

    figure = Figure(figsize=(8, 3.8), layout="constrained")
    ax = figure.subplots()
    ax.axvspan(
        burst[0] + 0.5, burst[-1] + 1.5, color="0.9", label="a fifth of the rows are outliers"
    )
    ax.axvline(change + 0.5, color="0.4", linestyle=":", label="the subspace changes")
    for index, name in enumerate(found):
        degrees = [row["degrees"] for row in records if row["method"] == name]
        ax.plot(range(1, count + 1), degrees, label=name, markersize=4, **line_style(index))
    ax.set(xlabel="batches of 100 rows", ylabel="degrees from the true subspace", ylim=(0, 93))
    ax.set_title("p 40, k 3; the streams have a half-life of 70 rows", fontsize="medium")
    figure.legend(loc="outside right center")
    save_figure(figure, arguments.out, "stream")
    save_rows(records, arguments.out, "stream")


if __name__ == "__main__":
    main()
