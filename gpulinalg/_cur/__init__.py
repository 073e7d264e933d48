"""CUR decomposition, written once on the array API."""
