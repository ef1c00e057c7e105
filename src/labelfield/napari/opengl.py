"""Keep napari alive when layers are removed.

napari 0.10 frees a removed layer's buffers in whichever OpenGL context is current. If that is not the
canvas's own, the canvas's next draw can end the process with a segmentation fault.
"""

from napari import Viewer
from qtpy.QtWidgets import QOpenGLWidget, QWidget


def make_removal_safe(viewer: Viewer, docked: QWidget) -> None:
    """From now on, make the canvas's context current before any layer goes. `docked` is in the window."""
    window = docked
    while (parent := window.parentWidget()) is not None:
        window = parent
    if window is not docked:
        canvas = window.centralWidget().findChild(QOpenGLWidget)
        viewer.layers.events.removing.connect(lambda _: canvas.makeCurrent())
