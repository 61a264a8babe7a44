"""The manual's snippets for YOLO's layout, each in its runtime, beside the library."""

import math
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import torch
import typer

import vocal
from vocal.formats.photos import open_photo
from vocal.jobs.onnx_model import export_onnx
from vocal.report.markdown import markdown_table

_MANUAL = (Path(__file__).parents[1] / "docs/deploy.md").read_text(encoding="utf-8").partition("## YOLO")[2]
_ORIGIN = "http://localhost"  # the browser is given each file, so nothing listens there


def _snippet(language: str) -> str:
    return re.findall(rf"^```{language}\n(.*?)^```", _MANUAL, re.DOTALL | re.MULTILINE)[0]


def in_python(folder: Path, runtime: str) -> list[str]:
    """The lines that it prints. `folder` holds model.onnx and photo.jpg."""
    code = _snippet("python")
    if runtime != "cv2":
        line = re.findall(rf"`import {runtime}` \| `(.*)`", _MANUAL)[0]
        code = re.sub(r"\(net := .*\n.*", f"import {runtime}\n{line}", code)
    command = [sys.executable, "-X", "utf8", "-c", code]
    return subprocess.check_output(command, cwd=folder, encoding="utf-8").splitlines()


def in_browser(folder: Path, package: Path) -> list[str]:
    from playwright.sync_api import sync_playwright

    (folder / "index.html").write_text(
        _snippet("html").replace("</script>", "document.title = 'done'</script>")
    )
    files, lines = {path.name: path for path in [*package.glob("dist/*"), *folder.iterdir()]}, list[str]()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route("**", lambda route: route.fulfill(path=files[route.request.url.rpartition("/")[2]]))
        page.on("console", lambda line: lines.append(line.text) if line.type == "log" else None)
        page.on("pageerror", print)
        page.goto(f"{_ORIGIN}/index.html")
        page.wait_for_function("document.title == 'done'", timeout=300_000)
    return lines


def pixels_apart(lines: list[str], expected: vocal.Detections) -> float:
    """The most that a side differs by. It is infinite unless both have the same objects."""
    rows = [line.rsplit(maxsplit=5) for line in lines]
    if sorted(row[0] for row in rows) != sorted(one.name for one in expected) or not rows:
        return math.inf
    theirs = torch.tensor([[1e4 * expected.names.index(row[0]), *map(float, row[2:])] for row in rows])
    ours = torch.tensor([[1e4 * expected.names.index(one.name), *one.box] for one in expected])
    apart = torch.cdist(ours, theirs, p=math.inf)
    return float(max(apart.amin(0).max(), apart.amin(1).max()))


def main(
    detector: Path,
    photo: Path,
    web: Annotated[Path | None, typer.Option(help="The unpacked npm package onnxruntime-web.")] = None,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(photo, (folder := Path(scratch)) / "photo.jpg")
        export_onnx(detector, None, folder / "model.onnx", open_photo(photo).size, "yolo")
        found = {
            name: in_python(folder, name) for name in ("onnxruntime", "cv2", "openvino") if find_spec(name)
        }
        found |= {"onnxruntime-web": in_browser(folder, web)} if web else {}
    expected = vocal.Detector(bank=detector).detect(photo)
    rows = [[name, len(lines), pixels_apart(lines, expected)] for name, lines in found.items()]
    print(markdown_table(["", f"boxes, of {len(expected)}", "pixels from the library's"], rows))


if __name__ == "__main__":
    typer.run(main)
