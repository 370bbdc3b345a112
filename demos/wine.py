"""Two robust components of thirteen measurements on 178 Italian wines, as a biplot.

The cultivars colour the points, and take no part in the fit. The data are those of Forina and
others, from the UCI Machine Learning Repository, as scikit-learn ships them. wine.csv is written
too, as a table on which to try `stiefel-spca fit`, and so is a page of the report that
`stiefel-spca fit wine.csv --nonzeros 4` would give.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure
from sklearn.datasets import load_wine

import stiefel_spca as spca
from stiefel_spca.analysis.pages import write_report
from support.common import parser, save_figure, save_rows

CULTIVARS = {0: "Barolo", 1: "Grignolino", 2: "Barbera"}


def main() -> None:
    arguments = parser(__doc__).parse_args()
    X, classes = load_wine(return_X_y=True, as_frame=True)
    wine = X.assign(cultivar=classes.map(CULTIVARS))
    result = spca.solve(spca.robust_pca(X, 2, scale=True))
    print(result.summary())

    figure = Figure(figsize=(7, 5), layout="constrained")
    result.plot_scores(wine, color="cultivar", arrows=True, ax=figure.subplots())
    save_figure(figure, arguments.out, "wine_scores")
    save_rows(wine.to_dict("records"), arguments.out, "wine")

    found = spca.analyse(wine, nonzeros=4)
    with TemporaryDirectory() as folder:
        pages = write_report(Path(folder, "report.pdf"), "Components of wine.csv", found._found)
    save_figure(pages[1], arguments.out, "report")


if __name__ == "__main__":
    main()
