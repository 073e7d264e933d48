"""Least squares, written once on the array API."""
