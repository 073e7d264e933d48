"""What every version of the sandwich kernel decides by."""

# A row whose leverage is this close to 1 is fitted exactly, so its residual says nothing of its variance.
EXACTLY_FITTED = 1e-10
