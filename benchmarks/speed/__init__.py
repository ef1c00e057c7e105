"""Time and memory: kernels, start-up, large inputs and the napari plugin."""
