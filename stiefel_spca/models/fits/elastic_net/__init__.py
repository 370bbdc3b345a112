"""The regression model: the fit in `regression_fit.py`, and the solvers of its inner problem."""
