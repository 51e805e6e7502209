"""The HTML report, in headless Chromium."""

import shutil

import pytest
import tensorflow as tf
from playwright.sync_api import sync_playwright
from support import command
from support.quantizable import SAMPLES, network, save

import litesmith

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
    assert "CUMSUM\trunning" in sections["XNNPACK partitions"].inner_text()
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
