"""The augmented Lagrangian method on the split fit(U) + penalty(Z), with Z = U or Z = AU."""
