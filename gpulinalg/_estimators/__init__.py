"""Thin scikit-learn wrappers."""
