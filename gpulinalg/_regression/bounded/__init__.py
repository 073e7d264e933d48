"""Least squares within bounds."""
