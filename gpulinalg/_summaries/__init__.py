"""What a pass over the rows leaves: scatters and triangles, their merges, windows, and the running summary."""
