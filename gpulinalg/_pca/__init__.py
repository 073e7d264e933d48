"""Principal component analysis, written once on the array API."""
