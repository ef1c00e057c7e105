import subprocess
import sys

import numpy as np
import typer
from labelled_files import photo, stripes, write
from typer.testing import CliRunner

from labelfield.cli.inspect import inspect

app = typer.Typer()
app.command()(inspect)


def test_the_report_follows_the_options(tmp_path):
    write(
        tmp_path / "data", {"train/a.png": photo(), "train/b.png": photo(), "classes.txt": "[red]sea\nland"}
    )
    write(tmp_path / "data", {"train/a_mask.png": stripes(0, 1, 1, 2, 7, 7, 1, 0)})
    arguments = [str(tmp_path / "data"), "--ignore", "0", "--ignore", "7", "--export", str(tmp_path / "out")]
    lines = [" ".join(line.split()) for line in CliRunner().invoke(app, arguments).stdout.splitlines()]
    assert {"format masks", "split train (of train)", "skipped images with no labels (1): b.png"} < set(lines)
    assert lines[-4:] == [
        "0 288 75.0% 1 [red]sea",
        "1 96 25.0% 1 land",
        "",
        "50.00% of the pixels are labelled.",
    ]
    assert (tmp_path / "out/classes.txt").read_text() == "[red]sea\nland\n"


def test_damage_inside_an_image_is_found(tmp_path):
    content = (write(tmp_path, {"a.png": photo(), "a_mask.png": stripes(0, 1)}) / "a.png").read_bytes()
    write(tmp_path, {"a.png": content[:500] + content[900:]})
    assert "a.png: cannot read" in str(CliRunner().invoke(app, [str(tmp_path)]).exception)


def test_objects_and_volumes_are_shown(tmp_path):
    mask = np.zeros((5, 24, 32), np.uint16)
    mask[1:3, 2:14, 4:20] = np.arange(1, 13).reshape(3, 4).repeat(4, 0).repeat(4, 1)
    write(tmp_path, {"a.tif": mask, "a_masks.tif": mask})
    output = CliRunner().invoke(app, [str(tmp_path), "--axes", "ZYX", "--pixel-size", "50x4x4nm"]).stdout
    lines = {" ".join(line.split()) for line in output.splitlines()}
    assert {"volumes 1; 5 slices of 32 x 24 voxels; 1 band of uint16", "spacing 50 x 4 x 4 nm"} < lines
    assert {"labels objects", "1 384 10.0% 12 1 foreground"} < lines


def test_plain_pictures_need_no_library_of_maps_or_volumes(tmp_path):
    write(tmp_path, {"images/a.png": photo(), "masks/a.png": stripes(0, 1)})
    script = (
        "import sys; from pathlib import Path; from labelfield.cli.inspect import inspect\n"
        "inspect(data=Path(sys.argv[1]))\n"
        "print({'rasterio', 'pyogrio', 'h5py', 'zarr', 'nibabel', 'mrcfile', 'roifile'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).endswith("set()\n")
