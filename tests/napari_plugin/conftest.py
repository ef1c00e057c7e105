import os
import shutil
import subprocess
import sys

import pytest
from programs import need_program

# Where there is no X server, Qt may lack the system's libraries too, and then cannot even be imported.
collect_ignore = [] if shutil.which("Xvfb") or os.environ.get("CI") == "true" else ["test_panel.py"]


@pytest.fixture(scope="session")
def viewer(tmp_path_factory):
    """A real napari window on a virtual screen, with its settings kept away from the user's."""
    reader, writer = os.pipe()
    # Qt ends the process if it loses its screen, so the server stays until its last client has gone.
    options = ["-displayfd", str(writer), "-screen", "0", "1400x1000x24", "-terminate", "10"]
    subprocess.Popen(
        [need_program("Xvfb"), *options],
        pass_fds=[writer],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    os.close(writer)
    with pytest.MonkeyPatch.context() as patch, os.fdopen(reader) as display:
        patch.setenv("DISPLAY", f":{int(display.readline())}")
        patch.setenv("QT_QPA_PLATFORM", "xcb")
        patch.setenv("NAPARI_CONFIG", str(tmp_path_factory.mktemp("napari") / "settings.yaml"))
        import napari

        viewer = napari.Viewer()
        viewer.window.resize(1300, 900)
        yield viewer
        viewer.close()


@pytest.fixture
def panel(viewer, monkeypatch, tmp_path):
    """The plugin, opened as from the Plugins menu. An error in any Qt slot fails the test."""
    errors = []
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user data"))
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: errors.append(error))
    _, panel = viewer.window.add_plugin_dock_widget("labelfield", "Paint and train")
    panel.features.setCurrentIndex(panel.features.findData("filters"))
    yield panel
    for widget in list(viewer.window.dock_widgets.values()):
        viewer.window.remove_dock_widget(widget)
    viewer.layers.clear()
    if errors:
        raise errors[0]
