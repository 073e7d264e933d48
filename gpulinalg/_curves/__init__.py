"""Nonlinear least squares of a user's function."""
