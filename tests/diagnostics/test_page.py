"""The HTML report, in headless Chromium."""

import shutil

import pytest
import tensorflow as tf
from playwright.sync_api import sync_playwright
from support import command
from support.quantizable import SAMPLES, network, save

import litesmith
from litesmith.report import markup
from litesmith.report.naming import model_name

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = "<img src=x onerror=alert(1)>"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture
def visit():
    """Opens a file, and fails if it asks for any other or raises an error."""
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=CHROMIUM).new_page(), []
        page.on("request", lambda request: events.append(request.url))
        page.on("pageerror", events.append)

        def go(path):
            page.goto(path.as_uri())
            assert events == [path.as_uri()]
            return page

        yield go


def test_a_quantized_model(visit, tmp_path, out):
    source = save(tmp_path / "m", lambda x: {HOSTILE: tf.cumsum(network(x), name="running")})
    report = tmp_path / "report.HTML"
    litesmith.convert(source, out, quantize="int8", calibration={"x": SAMPLES}, report=report)
    page = visit(report)
    sections = {each.locator("h2").inner_text(): each for each in page.locator("section").all()}
    assert HOSTILE in sections["Inputs and outputs"].inner_text()
    assert page.locator("img").count() == 0
    widths = [bar.bounding_box()["width"] for bar in sections["Weights"].locator("i").all()]
    assert widths == sorted(widths, reverse=True)
    assert widths[0] > 100
    assert "depthwise" in sections["Quantization error"].inner_text()
    assert page.locator("h1").inner_text() == "m"
    for title in ("Quantization error", "Latency", "Memory"):
        columns = sections[title].locator("svg rect:not(.slot)").all()
        assert max(column.bounding_box()["height"] for column in columns) > 100
        names = sections[title].locator("svg title").all_text_contents()
        layers = [name.split()[0].rstrip(":") for name in names]
        assert layers[0] in ("stem", "Relu")
        assert "depthwise" in layers[1:]
    assert sections["Latency"].locator("rect.marked").count() > 0
    assert "CUMSUM\trunning\tXNNPACK has no kernel" in sections["XNNPACK partitions"].inner_text()
    assert "axis 0 of input 'x'" in sections["Dynamic shapes"].inner_text()
    assert "fuse_activation" in sections["Rules that fired"].inner_text()
    page.locator("input").fill("STEM")
    rows = page.locator("#map tbody tr:visible").all()
    assert [row.inner_text().split()[1] for row in rows] == ["QUANTIZE", "CONV_2D"]


def test_a_failure(visit, tmp_path, out):
    module = tf.Module()
    module.run = tf.function(lambda x: tf.linalg.sqrtm(x), [tf.TensorSpec([2, 2])])
    options = tf.saved_model.SaveOptions(save_debug_info=True)
    tf.saved_model.save(module, str(tmp_path / "m"), module.run, options)
    assert command.run("convert", tmp_path / "m", "-o", out, "--report", tmp_path / "r.html") == 1
    assert "lambda x: tf.linalg.sqrtm(x)" in visit(tmp_path / "r.html").locator("pre").inner_text()


def test_a_plot_of_many_layers_keeps_its_peak_and_shows_names_as_text(visit, tmp_path):
    points = [(f"layer {number}", 1.0) for number in range(5000)]
    points[1234] = (HOSTILE, 9.0)
    (tmp_path / "plot.html").write_text(markup.plot('"Times"', points, str))
    page = visit(tmp_path / "plot.html")
    names = page.locator("svg title").all_text_contents()
    assert f"{HOSTILE}: 9.0" in names
    assert len(names) <= markup.PLOTTED
    assert page.locator("img").count() == 0


def test_a_microcontroller_gets_memory_but_no_times(visit, tmp_path, out):
    source = save(tmp_path / "pets", network) / "saved_model.pb"
    shapes = {"x": (1, *SAMPLES.shape[1:])}
    litesmith.convert(source, out, target="micro", shapes=shapes, report=tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    assert page.title() == "pets · Litesmith"
    assert {"Memory", "Latency"} & set(page.locator("h2").all_inner_texts()) == {"Memory"}
    assert "depthwise (DEPTHWISE_CONV_2D)" in page.locator("svg title").nth(1).text_content()


def test_every_kind_of_model_has_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert model_name(".") == tmp_path.name
    assert model_name("serving/pets/3/saved_model.pb") == "pets/3"
    assert model_name("Qwen/config.json") == "Qwen"
    live = tf.keras.Sequential(name="spotter")
    assert model_name({"encode": "a/b.pt2", "decode": live}) == "encode=b.pt2, decode=spotter"
