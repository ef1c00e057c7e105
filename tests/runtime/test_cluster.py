"""A real scheduler and two worker processes, on loopback."""

import os
from functools import partial

import numpy as np
import pytest
import tifffile
from PIL import Image
from stand_in import BrightestBand, NotBlack, blobs, blotches, process_id

from labelfield import Outputs, Segmenter, label_files, workers
from labelfield.runtime.tasks import map_tasks

distributed = pytest.importorskip("distributed")

EVERYTHING = Outputs(
    probabilities=True, overlay=True, uncertainty=True, polygons="coco", areas=True, rank=True
)


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.fixture
def images(tmp_path):
    folder = tmp_path / "images"
    folder.mkdir()
    for seed in range(6):
        Image.fromarray(blotches(40, 50, seed)).save(folder / f"{seed}.png")
    tifffile.imwrite(folder / "large.tif", blotches(300, 330), tile=(64, 64))
    (folder / "bad.png").write_bytes(b"no picture")
    return folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


class CountsItsJourneys:
    journeys = 0

    def __reduce__(self):
        CountsItsJourneys.journeys += 1
        return partial, (process_id,)


def test_portable_tasks_run_on_workers_and_are_sent_once(cluster):
    with workers(scheduler=cluster.scheduler_address):
        assert os.getpid() not in set(map_tasks(CountsItsJourneys(), range(20), portable=True))
        assert set(map_tasks(lambda _: os.getpid(), range(4))) == {os.getpid()}
    assert CountsItsJourneys.journeys == 1


@pytest.mark.parametrize("kill_a_worker", [False, True])
def test_output_equals_the_local_run(cluster, images, tmp_path, kill_a_worker):
    local = label_files(BrightestBand(), images, tmp_path / "local", outputs=EVERYTHING)
    fuse = tmp_path / "fuse"
    if kill_a_worker:
        fuse.touch()
    with workers(scheduler=cluster.scheduler_address):
        remote = label_files(BrightestBand(fuse=str(fuse)), images, tmp_path / "remote", outputs=EVERYTHING)
    assert not fuse.exists()
    assert list(remote.failures) == list(local.failures) == [images / "bad.png"]
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")


def test_a_real_model_trains_and_predicts_as_it_does_locally(cluster, tmp_path):
    pictures = [blotches(48, 64, seed) for seed in range(4)]
    large = tmp_path / "large.tif"
    tifffile.imwrite(large, blotches(40, 700))

    def train_and_predict(folder):
        model = Segmenter(features="filters").fit(pictures, [picture.argmax(axis=2) for picture in pictures])
        model.save(folder / "model.lf")
        label_files(model, large, folder, outputs=Outputs(probabilities=True))
        return contents(folder)

    local = train_and_predict(tmp_path / "local")
    with workers(scheduler=cluster.scheduler_address):
        assert train_and_predict(tmp_path / "remote") == local


def test_a_volume_and_its_objects_equal_the_local_run(cluster, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint8(blobs((30, 40, 50))), imagej=True, metadata={"axes": "ZYX"})
    model, outputs = NotBlack(labels_volumes=True, finds_objects=True), Outputs(objects=True, areas=True)
    label_files(model, tmp_path / "a.tif", tmp_path / "local", outputs=outputs)
    with workers(scheduler=cluster.scheduler_address):
        label_files(model, tmp_path / "a.tif", tmp_path / "remote", outputs=outputs)
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")
    assert (tmp_path / "remote/objects.csv").exists()


def test_a_lost_scheduler_is_one_error():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", **local) as doomed,
        workers(scheduler=doomed.scheduler_address),
    ):
        results = map_tasks(process_id, range(100), portable=True)
        next(results)
        doomed.close()
        with pytest.raises(ConnectionError, match="scheduler was lost"):
            list(results)
