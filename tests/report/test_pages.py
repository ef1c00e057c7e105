"""The pages, made by the command line and opened in a real browser."""

import base64
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from labelled_files import write
from PIL import Image
from playwright.sync_api import sync_playwright
from programs import need_program
from sklearn.metrics import accuracy_score, jaccard_score, precision_score, recall_score
from stand_in import NotBlack
from typer.testing import CliRunner

import labelfield
from labelfield.annotations.export import export_dataset
from labelfield.annotations.loading import as_dataset
from labelfield.cli import app
from labelfield.estimators.region_labeler import RegionLabeler
from labelfield.images.spacing import Spacing
from labelfield.models.mixture.decoder.base import SuperpixelDecoder
from labelfield.models.mixture.estimate import Estimate
from labelfield.report import examples, mixture_weights, pixel_scores

SAVED = Path(__file__).parents[1] / "estimators/saved"
NAMES = ["plain", '<b>&"x', "$a^$ {{ 1 }}"]
COLOURS = np.array([(110, 110, 110), (200, 70, 60), (60, 80, 200)])
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def scenes(count, seed):
    """Noisy pictures of one square each, with their masks and boxes."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        (x, y), label, mask = rng.integers(0, 20, 2), 1 + index % 2, np.zeros((48, 64), np.uint8)
        mask[y : y + 24, x : x + 24] = label
        image = (COLOURS[mask] + rng.normal(0, 60, (48, 64, 3))).clip(0, 255).astype(np.uint8)
        yield image, mask, [(NAMES[label], x, y, x + 24, y + 24)]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def cells(page, table):
    return [row.split("\t") for row in page.locator(f"{table} tbody tr").all_inner_texts()]


def picture(element):
    content = base64.b64decode(element.get_attribute("src").split(",")[1])
    return np.array(Image.open(io.BytesIO(content)), float)


def percent(text):
    return pytest.approx(float(text.strip(" %\n")) / 100, abs=6e-4)


@pytest.fixture(scope="module")
def open_page():
    """Opens a file, and checks that it asks for nothing else, and shows its pictures and its text as such."""
    program = need_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)

        def open_page(path, names=NAMES[1:]):
            page, requests, complaints = browser.new_page(offline=True), [], []
            page.on("request", lambda request: requests.append(request.url))
            page.on("console", lambda message: complaints.append(message.text))  # Such as a blocked request.
            page.goto(path.as_uri())
            assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
            assert not complaints and page.evaluate("[...document.images].every(image => image.naturalWidth)")
            assert not page.locator("b").count() and "nan" not in page.inner_text("body")
            assert all(name in page.inner_text("body") for name in names)
            return page

        yield open_page


@pytest.fixture(scope="module")
def segmenter():
    images, masks, _ = zip(*scenes(4, 0), strict=True)
    return labelfield.Segmenter(features="filters", contexts=2).fit(images, masks, classes=NAMES)


@pytest.fixture(scope="module")
def labeler():
    images, _, boxes = zip(*scenes(9, 0), strict=True)
    return RegionLabeler(features="filters", outlines=False, depth=3).fit(images, boxes)


def test_the_mask_report_agrees_with_scikit_learn(segmenter, open_page, tmp_path):
    images, masks, _ = zip(*scenes(5, 1), strict=True)
    masks[3][:, 32:] = 2
    masks[0][:10] = 255
    export_dataset(as_dataset(images, masks, kind="masks", classes=NAMES), tmp_path / "data")
    segmenter.save(tmp_path / "model.lf")
    printed = run(
        "evaluate", tmp_path / "model.lf", tmp_path / "data", "--json", "--report", tmp_path / "r.html"
    )
    page = open_page(tmp_path / "r.html")

    known, local = np.stack(masks) != 255, labelfield.Segmenter()
    local.model_ = replace(segmenter.model_, crf=None, decoder=SuperpixelDecoder())
    truth, found, alone = (
        np.stack(maps)[known] for maps in (masks, segmenter.predict(images), local.predict(images))
    )
    names, _, *columns, area_errors, _ = zip(*cells(page, "#classes"), strict=True)
    assert list(names) == NAMES
    expected = (np.bincount(found) / np.bincount(truth) - 1).tolist()
    assert expected == [percent(text.replace("−", "-")) for text in area_errors]
    rows = run("evaluate", tmp_path / "model.lf", tmp_path / "data").splitlines()[-3:]
    assert expected == [percent(row.split()[1]) for row in rows]
    for column, metric in zip(columns, (recall_score, precision_score, jaccard_score), strict=True):
        assert metric(truth, found, average=None).tolist() == list(map(percent, column))
    _, before, after, _ = cells(page, "#gain")[0]
    assert accuracy_score(truth, alone) == percent(before)
    assert accuracy_score(truth, found) == json.loads(printed)["accuracy"] == percent(after)

    worst = page.locator(".example").first
    assert worst.locator("h3").inner_text().startswith("3 ")
    red, green, _ = picture(worst.get_by_alt_text("Errors")).transpose(2, 0, 1)
    assert np.mean((red > 2 * green) == (segmenter.predict(images[3]) != masks[3])) > 0.95


def stand_in_report(path, images, labels, **options):
    """The report on a model that takes all that is not black for the second class."""
    segmenter = labelfield.Segmenter()
    segmenter.model_ = NotBlack()
    dataset = as_dataset(images, labels, classes=segmenter.classes_, **options)
    return pixel_scores.write(path, "title", segmenter, dataset)


def test_the_report_on_objects_marks_the_unmatched_and_compares_sizes(open_page, tmp_path):
    truth, image = np.zeros((2, 60, 120), np.uint8)
    truth[5:15, 5:15], truth[30:50, 10:30], truth[30:50, 90:110] = 1, 2, 3
    image[5:15, 5:15] = image[30:50, 10:30] = image[5:15, 60:70] = image[5:15, 90:100] = 100
    stand_in_report(tmp_path / "r.html", image, truth, kind="objects", spacing="0.5um")
    page = open_page(tmp_path / "r.html", ["True, median 100 µm²", "Predicted, median 25 µm²"])
    assert cells(page, "#objects") == [["3", "4", "2", "1", "2", "0", "0", "40.0%", "33.3%"]]
    for bars, expected in zip(page.locator("#sizes g").all(), (["1", "2"], ["3", "1"]), strict=True):
        counts = [text.split()[0] for text in bars.locator("title").all_text_contents()]
        # Four bins to a doubling, from 16 µm²: 25 µm² is in the third, and 100 µm² in the eleventh.
        assert [counts.pop(10), counts.pop(2)] == expected[::-1] and set(counts) == {"0"}

    def are_red(name):
        red, green, _ = picture(page.get_by_alt_text(name))[::6, ::6].transpose(2, 0, 1)
        return (red > green + 50)[[10, 40, 40, 10], [10, 20, 100, 65]].tolist()

    assert are_red("True objects") == [False, False, True, False]
    assert are_red("Predicted objects") == [False, False, False, True]


def test_a_model_of_objects_reads_two_numbers_as_two_objects(tmp_path, monkeypatch):
    monkeypatch.setattr("labelfield.models.objects.training.QUICK_STEPS", (1, 2))
    truth = np.zeros((48, 48), np.uint8)
    truth[4:20, 4:20], truth[28:44, 28:44] = 1, 2
    image = np.uint8(truth > 0) * 200
    write(tmp_path, {"data/images/a.png": image, "data/masks/a.png": truth})
    segmenter = labelfield.Segmenter(features="filters", validate=False).fit(image, truth, kind="objects")
    segmenter.save(model := tmp_path / "model.lf")
    printed = run("evaluate", model, tmp_path / "data", "--json", "--report", tmp_path / "r.html")
    assert json.loads(printed)["objects"]["true"] == 2
    run("explain", model, "-o", tmp_path / "e.html")
    assert "separates their objects" in (tmp_path / "e.html").read_text("utf-8")


def test_explaining_strokes_says_what_they_cannot_show_and_names_every_class(open_page, tmp_path):
    [(image, mask, _)], strokes = scenes(1, 0), np.full((48, 64), 255, np.uint8)
    rows, columns = np.nonzero(mask)
    strokes[45:47, 2:30] = 0
    strokes[rows[0] + 8 : rows[0] + 12, columns[0] + 8 : columns[0] + 12] = 1
    segmenter = labelfield.Segmenter(features="filters").fit(image, strokes, classes=NAMES)
    mixture_weights.write(tmp_path / "e.html", "title", segmenter.model_)
    page = open_page(tmp_path / "e.html")
    assert "strokes do not show where outlines lie" in page.inner_text("body")
    assert NAMES[2] in page.inner_text("#next") and page.locator(".keys .key").count() == 3


def test_a_volume_is_shown_in_three_planes_at_its_true_proportions(open_page, tmp_path, monkeypatch):
    truth = np.zeros((24, 40, 120), np.uint8)
    truth[14:17, 10:20, 70:90] = 1
    truth[:12] = truth[..., :60] = 255
    monkeypatch.setitem(examples._MOST_PIXELS, 3, 1000)
    monkeypatch.setitem(examples._DETAIL_SIDES, 3, (12, 40, 60))
    stand_in_report(tmp_path / "r.html", np.uint8(truth == 1), truth, axes="ZYX", spacing="3x1x1um")
    page = open_page(tmp_path / "r.html", ["slices 12–24, rows 0–40, columns 60–120"])
    captions = [text for text in page.locator("figcaption").all_inner_texts() if "," in text]
    assert captions == ["Picture, xy at z = 16", "Picture, xz at y = 19", "Picture, yz at x = 89"]
    truths, predictions = (
        list(map(picture, page.get_by_alt_text(name).all())) for name in ("Truth", "Prediction")
    )
    assert [plane.shape[:2] for plane in truths] == [(40, 60), (36, 60), (36, 40)]
    assert all(map(np.array_equal, truths, predictions, strict=True))
    assert np.array_equal(np.argwhere(truths[1][..., 0] != truths[1][0, 0, 0])[[0, -1]], [(6, 10), (14, 29)])


def test_explain_leads_with_the_scale_the_weak_classes_and_where_to_label(segmenter, open_page, tmp_path):
    table, known = np.array([[960, 40, 0], [20, 80, 0], [0, 0, 0]]), labelfield.Segmenter()
    estimate = Estimate(table, table, (("<b>7", 0.25),))
    known.model_ = replace(segmenter.model_, estimate=estimate, spacing=Spacing.parse("0.25um"))
    known.save(tmp_path / "model.lf")
    printed = run("explain", tmp_path / "model.lf", "-o", tmp_path / "e.html")
    page = open_page(tmp_path / "e.html")
    assert [[cell.strip() for cell in row] for row in cells(page, "#classes")] == [
        [NAMES[2], "–", "–", "not held out"],
        [NAMES[1], "57.1%", "+20.0%", "weak"],
        [NAMES[0], "94.1%", "−2.0%", ""],
    ]
    steps = page.locator("#next li").all_inner_texts()
    assert NAMES[2] in steps[0] and f"more “{NAMES[1]}” where it looks like “plain”" in steps[1]
    assert "20%" in steps[1] and "“<b>7” (25.0% wrong)" in steps[3] and "0.25 µm" in page.inner_text("#scale")
    assert (
        printed.index("0.25 µm")
        < printed.index("+20%  weak")
        < printed.index(steps[1])
        < printed.index("Context")
    )


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.lf")), ids=lambda path: path.stem)
def test_every_saved_model_is_explained(path, tmp_path):
    printed = run("explain", path, "-o", tmp_path / "e.html")
    assert ("Where to label next" in printed) == isinstance(labelfield.load(path), labelfield.Segmenter)


def test_the_box_report_marks_each_wrong_region(labeler, open_page, tmp_path):
    images, _, boxes = zip(*scenes(1, 1), strict=True)
    boxes[0].append((NAMES[2], 50, 38, 64, 48))  # Nothing is there to be seen.
    export_dataset(as_dataset(images, boxes, kind="boxes"), tmp_path / "data")
    labeler.save(tmp_path / "model.lf")
    printed = run(
        "evaluate", tmp_path / "model.lf", tmp_path / "data", "--json", "--report", tmp_path / "r.html"
    )
    page, levels = open_page(tmp_path / "r.html"), json.loads(printed)["levels"]
    assert levels == list(map(percent, cells(page, "#gain")[-1][1:4])) and levels[-1] < 1
    finest = page.locator(".levels > svg").last
    crosses = finest.locator("path").last.get_attribute("d")
    assert crosses.count("M") == round(16 * (1 - levels[-1])) and "M3.32 3.32" in crosses


def test_explaining_a_mixture_shows_its_contexts(segmenter, open_page, tmp_path):
    segmenter.save(tmp_path / "model.lf")
    printed = run("explain", tmp_path / "model.lf", "-o", tmp_path / "e.html")
    page = open_page(tmp_path / "e.html")
    assert page.locator(".stack").count() == 2 and page.locator(".heat").count() == 4
    # Each context holds one kind of square, and a square covers 24² of the 48 x 64 pixels.
    widths = [part.bounding_box()["width"] for part in page.locator(".stack").first.locator("i").all()]
    assert sorted(np.divide(widths, sum(widths))) == pytest.approx([0, 0.19, 0.81], abs=0.04)
    assert "Context 2: plain" in printed and NAMES[1] in printed


def test_explaining_a_quadtree_shows_its_weights_and_bounds(labeler, open_page, tmp_path):
    labeler.save(tmp_path / "model.lf")
    printed = run("explain", tmp_path / "model.lf", "-o", tmp_path / "e.html")
    page, model = open_page(tmp_path / "e.html"), labeler.model_
    shown = np.array([row[1:] for row in cells(page, "#node-weights")], float).reshape(4, 3, -1)
    regions = np.array([1, 4, 16])[:, None]
    assert shown == pytest.approx(3 * regions * model.field.node_weights.transpose(2, 0, 1), abs=0.006)
    assert page.locator("polyline").count() == 3 and "4x4" in printed


def test_a_hundred_classes_and_large_images_make_bounded_pages(open_page, tmp_path, monkeypatch):
    names, mask = [*NAMES, *map(str, range(3, 100))], np.arange(100).reshape(10, 10).repeat(8, 0).repeat(8, 1)
    image = np.random.default_rng(0).integers(256, size=(100, 3), dtype=np.uint8)[mask]
    segmenter = labelfield.Segmenter(features="filters", validate=False).fit(image, mask, classes=names)
    segmenter.model_ = replace(segmenter.model_, tile_side=40, tile_margin=5)
    monkeypatch.setitem(examples._MOST_PIXELS, 2, 5000)
    monkeypatch.setitem(examples._DETAIL_SIDES, 2, (40, 40))
    monkeypatch.setattr(pixel_scores, "_MOST_COMPARED_PIXELS", 15000)
    corner = np.full_like(mask, 255)
    corner[:30, 50:] = 0
    masks = [mask, np.full_like(mask, 255), corner, mask]
    pixel_scores.write(
        tmp_path / "r.html", "many", segmenter, as_dataset([image] * 4, masks, kind="masks", classes=names)
    )
    page = open_page(tmp_path / "r.html")
    assert len(cells(page, "#classes")) == 100 and len(cells(page, ".heat")) == 24
    assert "rows 0–40, columns 40–80" in page.locator(".example").first.inner_text()
    assert "the same 2 of the images" in page.inner_text("body") and page.locator(".example").count() == 3
    mixture_weights.write(tmp_path / "e.html", "many", segmenter.model_)
    page = open_page(tmp_path / "e.html")
    assert "None were learned" in page.inner_text("body") and page.locator(".keys .key").count() == 100


@pytest.mark.parametrize("command", [("explain", "-o"), ("evaluate", "no-such-data", "--report")])
def test_only_a_page_is_overwritten(segmenter, command, tmp_path):
    segmenter.save(tmp_path / "model.lf")
    (tmp_path / "notes.html").write_text("my notes")
    for name in ("model.lf", "notes.html"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(labelfield.InputError, match="not an HTML page"):
            run(command[0], tmp_path / "model.lf", *command[1:], tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    for title in ("first", "second"):
        mixture_weights.write(tmp_path / "e.html", title, segmenter.model_)
    assert "<h1>second</h1>" in (tmp_path / "e.html").read_text("utf-8")
