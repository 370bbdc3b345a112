"""An orthogonal dictionary from the patches of a photograph, against PCA and the cosine basis.

The photograph is the public-domain portrait of Grace Hopper that ships with Matplotlib. Each basis
is judged on other patches, by the error that is left when only the largest coefficients are kept.
"""

import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.fft import dct

import stiefel_spca as spca
from support.common import parser, save_figure, save_rows

SHARES = 0.02, 0.05, 0.1, 0.2, 0.4


def main() -> None:
    arguments = parser(__doc__).parse_args()
    side, n = (4, 1000) if arguments.quick else (6, 10_000)
    with get_sample_data("grace_hopper.jpg") as file, Image.open(file) as photograph:
        # Shrinking it blurs the 8×8 blocks of its own compression, which would favour cosines.
        image = np.asarray(photograph.convert("L").resize((200, 234))) / 255
    patches = sliding_window_view(image, (side, side)).reshape(-1, side**2)
    train, test = np.random.default_rng(0).permutation(patches)[: 2 * n].reshape(2, n, -1)

    axes, waves = np.linalg.svd(train, full_matrices=False)[2].T, dct(np.eye(side), norm="ortho")
    learnt = spca.solve(spca.orthogonal_dictionary(train, side**2), start=axes, tol=1e-2).loadings
    bases = {"learnt": learnt, "cosines": np.kron(waves, waves), "PCA": axes}

    figure, table = Figure(figsize=(9, 4.2), layout="constrained"), []
    atoms, errors = figure.subplots(1, 2)
    for name, basis in bases.items():
        sizes = np.sort(np.abs(test @ basis), axis=None)
        left = [(sizes[: round((1 - share) * sizes.size)] ** 2).sum() for share in SHARES]
        psnr = -10 * np.log10(np.array(left) / sizes.size)
        errors.semilogx(SHARES, psnr, "o-", label=name)
        table += [
            {"basis": name, "mean_modulus": sizes.mean(), "share": share, "psnr_db": value}
            for share, value in zip(SHARES, psnr, strict=True)
        ]
    errors.set(xlabel="share of the coefficients kept", ylabel="PSNR on other patches (dB)")
    errors.set_xticks(SHARES, [f"{share:.0%}" for share in SHARES])
    errors.minorticks_off()
    errors.legend()
    tiles = learnt[:, np.argsort(-np.abs(train @ learnt).mean(axis=0))].T.reshape(4 * [side])
    tiles = np.pad(tiles, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    atoms.imshow(np.block([list(row) for row in tiles]), cmap="gray", vmin=-0.5, vmax=0.5)
    atoms.set(title="learnt atoms, the most used first", xticks=[], yticks=[], frame_on=False)
    save_figure(figure, arguments.out, "dictionary")
    save_rows(table, arguments.out, "dictionary")


if __name__ == "__main__":
    main()
