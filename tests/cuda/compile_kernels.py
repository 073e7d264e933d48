"""`python -m tests.cuda.compile_kernels` compiles every kernel at once into CuPy's cache, and prints their names."""

from concurrent.futures import ThreadPoolExecutor

from gpulinalg._kernels.launch import compiled

from ..emulator import KERNELS

if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        list(pool.map(compiled, KERNELS))
    print("|".join(dict.fromkeys(kernel.name.partition("<")[0] for kernel in KERNELS)))
