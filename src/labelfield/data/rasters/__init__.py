"""Image files as sources: one module for each kind of container. `data.images` is the way in."""
