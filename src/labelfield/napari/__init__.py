"""The napari plugin: paint strokes, and watch the prediction follow them."""
