"""Covariances and tests of a fitted regression, for all of its fits at once."""
