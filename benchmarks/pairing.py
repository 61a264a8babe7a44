"""CPU time to read a YOLO dataset whose clips all have the same frame names, beside opening its files."""

import io
import tempfile
import time
from pathlib import Path

import typer
from PIL import Image

from vocal.formats.datasets.own.find import read_for_scoring

_FRAMES_A_CLIP = 10


def write_clips(root: Path, frames: int) -> None:
    Image.new("L", (20, 10)).save(photo := io.BytesIO(), "JPEG")
    names = [f"clip{i // _FRAMES_A_CLIP}/frame_{i % _FRAMES_A_CLIP}" for i in range(frames)]
    files = {f"images/{name}.jpg": photo.getvalue() for name in names}
    files |= {f"labels/{name}.txt": b"0 .5 .5 .2 .2" for name in names}
    for role, listed in (("train", names[: frames // 2]), ("val", names[frames // 2 :])):
        files[f"{role}.txt"] = "".join(f"./images/{name}.jpg\n" for name in listed).encode()
    files["data.yaml"] = b"train: train.txt\nval: val.txt\nnames: [bolt]"
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def main(frames: list[int]) -> None:
    for count in frames:
        with tempfile.TemporaryDirectory() as folder:
            write_clips(root := Path(folder), count)
            start = time.process_time()
            for photo, label in zip(root.rglob("*.jpg"), root.glob("labels/*/*.txt"), strict=True):
                Image.open(photo).close()
                label.read_text()
            opened = time.process_time()
            scored = read_for_scoring(root, None, None, True).images["scored"].sum()
            seconds = time.process_time() - opened
        ratio = seconds / (opened - start)
        print(f"{count} frames, {scored} scored: {seconds:.2f} CPU s, {ratio:.1f} times opening the files")


if __name__ == "__main__":
    typer.run(main)
