"""Datasets that their publishers ship as archives."""

import shutil
import tarfile
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from vocal.formats.datasets.download import download
from vocal.support.errors import VocalError


@dataclass(frozen=True)
class Archive:
    """A ZIP file, a gzipped tar file, or a plain file that is its own one member."""

    url: str
    folder: str  # where it unpacks, under the dataset's root
    members: tuple[str, ...]  # the files or folders in it that are needed

    def missing(self, root: Path) -> list[Path]:
        return [path for name in self.members if not (path := root / self.folder / name).exists()]

    def fetch(self, root: Path) -> None:
        """A member appears only when it is whole, so an interrupted run leaves no half of one."""
        if not (missing := self.missing(root)):
            return
        folder = root / self.folder
        file = download(self.url, folder / self.url.rpartition("/")[2])
        if file in missing:
            return
        print(f"Unpacking {file}", flush=True)
        with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=folder) as scratch:
            try:
                shutil.unpack_archive(file, scratch, filter=None if file.suffix == ".zip" else "data")
            except (shutil.ReadError, zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError):
                file.unlink()
                raise VocalError(f"{file}: the download was damaged; run again to fetch it anew") from None
            for path in missing:
                if not (unpacked := Path(scratch, path.relative_to(folder))).exists():
                    raise VocalError(f"{file}: holds no {path.relative_to(folder)}")
                path.parent.mkdir(parents=True, exist_ok=True)
                unpacked.replace(path)
        file.unlink()
