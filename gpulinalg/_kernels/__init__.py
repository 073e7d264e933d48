"""The hot spots. Each has a portable definition, and CPU and CUDA twins where those are faster."""
