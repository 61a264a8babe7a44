"""One run of `vocal detect`: photos and videos in, one output folder out."""

from collections.abc import Callable, Sequence
from pathlib import Path

from vocal.formats.exports import (
    DRAWN,
    MAIN_FILES,
    OBJECTS_FILE,
    counts_csv,
    drawing_file,
    export_names,
    video_files,
)
from vocal.formats.video import Video
from vocal.jobs import cluster, detections_folder
from vocal.jobs.folder import detect_photos, require_text
from vocal.jobs.photo_list import list_inputs
from vocal.jobs.search import Search
from vocal.jobs.video import detect_video
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.extras import extra


class DetectJob:
    """All that can be refused is refused before `load` is called, which loads the networks."""

    def __init__(self, paths: Sequence[Path], root: Path, form: str | None) -> None:
        self._photos, self._videos = list_inputs(paths, root)
        self._form, self._out = form, detections_folder.opened(root)
        self._faults: list[str] = []

    def run(self, load: Callable[[], Search], every: int, masks: bool) -> None:
        """A faulty video ends it with `VocalError`, after all else is written."""
        form, out = self._form or "coco", self._out
        if self._form in ("coco", "yolo") and not self._photos:
            raise VocalError(f"--format {form} is for photos; a video's table is parquet or csv")
        if form == "yolo" and masks:
            extra("cv2", "masks")
        keep = self._claim_videos(form)
        if self._photos:
            detections_folder.claim_photos(out, self._photos, form)
        videos = self._readable_videos()
        search, results = load(), []
        if self._photos:
            results = detect_photos(search, self._photos, out)
            detections_folder.export(out, self._photos, results, search.detector.names, form)
            count = sum(len(photo.detections) for photo in results)
            self._report(count, len(results), f"{out.root / MAIN_FILES[form]}, drawn in {out.root / DRAWN}")
        if videos:
            self._track(search, videos, every, form)
        keep += [drawing_file(photo.name) for photo in results]
        detections_folder.finish(out, self._photos, results, search.detector.names, keep)
        if self._faults:
            raise VocalError("; ".join(self._faults))

    def run_on_cluster(self, load: Callable[[], Search], address: str, workers: int | None) -> None:
        if self._videos or self._form not in (None, "parquet"):
            raise VocalError(
                "--ray takes photos and writes Parquet; run without it for videos or other formats"
            )
        self._out.claim(export_names("parquet", self._photos))
        with cluster.connected(address):
            count, read = cluster.detect_on_cluster(load(), self._photos, self._out, workers)
        detections_folder.finish(self._out, self._photos, [], [], [])
        self._report(count, read, str(self._out.root / MAIN_FILES["parquet"]))

    def _report(self, count: int, read: int, where: str) -> None:
        print(f"{count} detections in {read} photos: {where}")
        if skipped := len(self._photos) - read:
            warn(f"{skipped} of {len(self._photos)} photos could not be read")

    def _claim_videos(self, form: str) -> list[str]:
        owners: dict[str, str] = {}
        for name in self._videos:
            for file in video_files(name, form):
                if owners.setdefault(file, name) != name:
                    raise VocalError(f"{owners[file]} and {name} would share {file}; rename one")
        self._out.claim([*owners, OBJECTS_FILE] if owners else [])
        return list(owners)

    def _readable_videos(self) -> dict[str, Path]:
        readable = {}
        for module in ("av", "trackers") if self._videos else ():
            extra(module, "video")
        for name, path in self._videos.items():
            try:
                require_text(name)
                with Video(path) as video:
                    next(video.frames())
                readable[name] = path
            except VocalError as error:
                self._faults.append(str(error))
        if not readable and not self._photos:
            raise VocalError("; ".join(self._faults))
        return readable

    def _track(self, search: Search, videos: dict[str, Path], every: int, form: str) -> None:
        counts = {}
        for name, path in videos.items():
            result = detect_video(search, name, path, every, form, self._out)
            counts[name] = result.objects
            listed = abridge([f"{count} {label}" for label, count in result.objects.most_common()], 10)
            drawing, table = (self._out.root / file for file in video_files(name, form))
            print(f"{name}: {listed or 'no object'} in {result.frames} frames: {table}, drawn in {drawing}")
            if result.fault:
                self._faults.append(
                    f"{result.fault}, so the results are those of the frames that could be read"
                )
        self._out.write(OBJECTS_FILE, counts_csv(counts.items(), search.detector.names))
