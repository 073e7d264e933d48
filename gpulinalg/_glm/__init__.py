"""Generalised linear models and robust fits."""
