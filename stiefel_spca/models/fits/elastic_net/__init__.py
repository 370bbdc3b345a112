"""The regression model: `fit.py` has the fit, and the other modules solve its inner problem."""
