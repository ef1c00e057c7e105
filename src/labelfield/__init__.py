"""Learn to label every part of an image from a few masks, scribbles or boxes."""

import lazy_loader

# Exports are listed in __init__.pyi and imported on first use, which keeps the command line quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
