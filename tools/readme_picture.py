"""Make the picture in docs/results.md from a results folder: the top of the report, down to the end of the scores.

pytest benchmarks -m "blackjack or ticket_router" --model=llm,jev,rule --s1a-results=results/picture
python tools/readme_picture.py results/picture
"""

import argparse
import io
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from pytest_s1a.browser.chromium import FLAGS, Launch, find_program
from pytest_s1a.core.errors import S1AError
from pytest_s1a.core.files import write_atomically
from pytest_s1a.report.html.page import write_report
from pytest_s1a.storage.load import read_rows

MAX_BYTES = 150_000
WIDTH, SCALE = 1160, 1.5


def photograph(report: Path) -> Image.Image:
    with sync_playwright() as playwright:
        program = find_program(Launch(), playwright.chromium.executable_path)
        browser = playwright.chromium.launch(executable_path=program, args=[*FLAGS, "--disable-lcd-text"])
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=SCALE)
        page.goto(report.as_uri())
        height = page.evaluate("document.getElementById('scores').getBoundingClientRect().bottom") + 24
        shot = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    return Image.open(io.BytesIO(shot)).convert("RGB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).parent.parent / "docs" / "report.png")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.html")
        write_report(report, read_rows([args.results]))
        picture = photograph(report)
    file = io.BytesIO()
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(file, "PNG", optimize=True)
    if file.tell() > MAX_BYTES:
        sys.exit(f"The picture has {file.tell():,} bytes, over {MAX_BYTES:,}. Give results with fewer rows.")
    write_atomically(args.output, file.getvalue())
    print(f"{args.output}: {file.tell():,} bytes")


if __name__ == "__main__":
    try:
        main()
    except S1AError as error:
        sys.exit(str(error))
