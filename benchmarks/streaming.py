"""Whether drawing from an ImageNet-style tree costs more as the tree grows, up to ImageNet-21k-P's size.

The tree is a stand-in: every class folder links to one folder of 1,050 links to one picture.
"""

import random
import tempfile
import time
import tracemalloc
from pathlib import Path

from PIL import Image

from vocal.bank.folder_instances import FolderInstances
from vocal.encoders.build import build_encoder
from vocal.params import EncoderParams

_PICTURES, _DRAWS = 1050, 10


def main() -> None:
    encoder = build_encoder(EncoderParams(image_size=64, appearance=None), "auto")
    with tempfile.TemporaryDirectory() as folder:
        (pictures := Path(folder, "pictures")).mkdir()
        Image.new("RGB", (224, 224), "red").save(pictures / "0.JPEG", "JPEG")
        for number in range(1, _PICTURES):
            (pictures / f"{number}.JPEG").hardlink_to(pictures / "0.JPEG")
        for classes in (105, 1045, 10450):
            (root := Path(folder, str(classes))).mkdir()
            for number in range(classes):
                (root / f"n{number:08d}").symlink_to(pictures)
            tracemalloc.start()
            started = time.monotonic()
            source, rng = FolderInstances(root, encoder, []), random.Random(0)
            opened, held = time.monotonic(), tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            for _ in range(_DRAWS):
                source.draw(rng.randrange(classes), 5, 1, rng)
            print(
                f"{classes * _PICTURES:,} pictures: opened in {opened - started:.1f} s "
                f"and {held / 2**20:.1f} MB; {(time.monotonic() - opened) / _DRAWS:.2f} s a draw"
            )


if __name__ == "__main__":
    main()
