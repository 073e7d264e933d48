"""PCA and CUR, written once on the array API."""
