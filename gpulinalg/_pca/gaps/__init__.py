"""PCA of data with gaps: exact if they fill whole rows and columns, and otherwise by alternating least squares."""
