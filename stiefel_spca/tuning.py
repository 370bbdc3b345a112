"""Numbers that were tuned to a machine. They choose among algorithms, and so affect the speed.

In a local search, such as that for supports, another algorithm may end at another point of similar
cost. Each group names the topics of `demos/speed.py` that show its effect.
"""

# The pass over dense data (`large`, `autograd_rival`).
BLOCK_BYTES = 2**22  # a block is still in cache when the second product comes back for it
FEWEST_ROWS, MOST_ROWS = 256, 4096  # per block; below, the overhead of the calls dominates
# Up to this many multiplications OpenBLAS's AVX-512 kernels multiply in place, without first
# repacking the operands, which for thin products costs more than the arithmetic. The other kernels
# always repack, and there whole blocks are faster than strips.
SMALL_PRODUCT = dict.fromkeys(("skylakex", "cooperlake", "sapphirerapids"), 1_000_000)
TALLEST_STRIP = 128  # rows in one such product
NUMBERS_PER_THREAD = 750_000  # with fewer, starting the thread takes longer than it saves
# Data of a size between these gets a copy in single precision, and Rayleigh–Ritz steps. Below,
# calls cost more than the products that those save; the upper limit keeps the copy within 1 GiB.
SINGLE_NUMBERS = 2**18, 2**28

# The pass over sparse data (`large`). Each block returns a (width, k) product, so it must hold
# many entries per column to repay that, and many in all to repay the calls to SciPy.
FEWEST_ENTRIES, ENTRIES_PER_COLUMN = 2**19, 32
ENTRIES_PER_ROW = 8  # what a row costs through its scores, even if it is empty
DENSE_NUMBERS_PER_ENTRY = 8  # a stored entry takes about this many times as long as a dense one

# The pass over data on a device (`device`). These come from a data centre GPU's specifications, and
# not from runs. A block's temporaries must be small beside the table, yet repay launching kernels.
DEVICE_BLOCKS, DEVICE_BLOCK_NUMBERS = 16, (2**22, 2**26)
DEVICE_SPEED = 500  # how many times faster its matrix products are than the host's
DEVICE_STEP_COST = 3e8  # like STEP_COST below: some hundred launches, and the wait for the sums

# The steps of `mm` (`published`, `main_job`).
PASS_OVERHEAD = 20_000  # a pass costs at least as much as a product with so many numbers
LARGEST_DENSE = 600  # beyond this order, Lanczos iterations beat LAPACK's partial solver

# The multiplier of UᴴU = I under an exact penalty (`many_components`). With more columns than this,
# factorising its k²/2 unknowns costs far more than the usual ten conjugate gradient steps.
FEW_COLUMNS = 16

# The routes to the principal axes (`real`), in the time of floating-point operations in a product.
EIGH_COST = 8  # times the cube of the order: LAPACK's leading eigenvectors
READING_COST = 24  # for each number of the data in a pass
STEP_COST = 2e7  # the calls to NumPy in one iteration
SPARSE_GRAM = 4  # times what the Gram matrix of a dense table of that shape costs
SPARSE_BLOCK = 8  # vectors in one Lanczos step on sparse data

# The search for supports (`sparse`, `khan`).
LARGEST_FORMED = 3200  # the order of a Gram matrix of 80 MiB; beyond it, S is only multiplied
LARGEST_BLOCK = 64  # beyond this count, power steps beat squaring each support's submatrix

# The regression model (`khan`, `images`).
LARGEST_DIAGONALISED = 2500  # the order of the real matrix; beyond it, S is only multiplied
LARGEST_FACTOR = 2**24  # numbers in the factor of S
LARGEST_NEWTON_SYSTEM = 400  # real unknowns per column; beyond it, conjugate gradients are faster
