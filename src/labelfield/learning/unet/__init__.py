"""A small U-Net, trained and run on the CPU with NumPy and Numba alone."""
