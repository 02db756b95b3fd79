"""Redraw report.png from parts of the demo's report: python docs/images/report.py DEMO/results/demo/report.html"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

EXCERPT = """() => {
    const grid = document.querySelector("#answer .grid"), table = grid.querySelector(".titled");
    const figures = ["Test period: synthetic-centre · PM2.5", "Effective radiative forcing: moderate-cut"];
    const images = figures.map(title => document.querySelector(`img[alt="${title}"]`));
    const gone = "h1, header p:not(.banner), nav, footer, h3:not(.card h3), .controls, .caption, .line, .headline";
    table.nextElementSibling.remove();
    table.querySelectorAll("tbody tr:nth-child(n + 3)").forEach(row => row.remove());
    grid.append(...images.map(image => image.closest("figure")));
    document.querySelectorAll(`${gone}, section:not(#answer)`).forEach(part => part.remove());
    document.body.style.padding = "14px 0";
    return Promise.all(images.map(image => ((image.loading = "eager"), image.decode())));
}"""

with sync_playwright() as playwright:
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
    page = browser.new_page(viewport={"width": 1180, "height": 900}, device_scale_factor=1.5)
    page.goto(Path(sys.argv[1]).resolve().as_uri())
    page.evaluate(EXCERPT)
    picture = Image.open(io.BytesIO(page.locator("body").screenshot())).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(Path(__file__).with_suffix(".png"), optimize=True)
