"""One run of `vocal detect`: photos and videos in, one output folder out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from vocal.formats.detections import PhotoResult
from vocal.formats.exports import (
    DRAWN,
    EXPORTS,
    MAIN_FILES,
    OBJECTS_FILE,
    drawing_file,
    export_names,
    video_files,
)
from vocal.formats.fonts import installed_fonts
from vocal.formats.photos import file_and_page
from vocal.formats.portable_names import portable_names
from vocal.formats.tool_exports import TOOL_FILES, ExportedPhoto, write_for_tool
from vocal.formats.video import Video
from vocal.formats.yolo_images import IMAGES, image_file, image_files, is_in_place
from vocal.jobs import cluster
from vocal.jobs.folder import detect_photos, photo_key, require_text
from vocal.jobs.grid import HINT
from vocal.jobs.photo_list import list_inputs, output_names
from vocal.jobs.ranking import RANKING_FILE, Ranking
from vocal.jobs.resume_file import ResumeFile, resume_file
from vocal.jobs.search import Search
from vocal.jobs.video import VideoOptions, count_files, detect_video
from vocal.support.cache import digest
from vocal.support.errors import VocalError, warn
from vocal.support.extras import extra
from vocal.support.outputs import OutputFolder
from vocal.tracking.drawing import summary
from vocal.tracking.regions import require_in_view
from vocal.tracking.tables import files_for


class DetectJob:
    """All that can be refused is refused before `load` is called, which loads the networks."""

    def __init__(
        self,
        paths: Sequence[Path],
        out: OutputFolder,
        form: str | None,
        options: VideoOptions,
        ranked: bool = False,
    ) -> None:
        """With `ranked`, it also lists the photos that have a detection."""
        self._photos, self._videos = list_inputs(paths, out.root)
        self._form, self._out, self._options = form, out, options
        if (options.lines or options.zones) and not self._videos:
            raise VocalError("--line and --zone are for videos")
        self._files = output_names(self._photos) | portable_names(self._videos)
        for name, path in self._photos.items():
            if path.resolve() == (out.root / IMAGES / name).resolve():  # its label must have its own name
                self._files[name] = name
        self._ranking = Ranking() if ranked and self._photos else None
        if self._ranking:
            out.claim([RANKING_FILE])
        self._lines: list[str] = []
        self._faults: list[str] = []

    def run(self, load: Callable[[], Search], masks: bool) -> None:
        """A faulty video ends it with `VocalError`, after all else is written."""
        form, out = self._form or "coco", self._out
        if self._form in ("coco", "yolo", *TOOL_FILES) and not self._photos:
            raise VocalError(f"--format {form} is for photos; a video's table is parquet or csv")
        if form == "yolo" and masks:
            extra("cv2", "masks")
        self._claim(form)
        videos = self._readable_videos()
        search = self._begin(load)
        with resume_file(out.root) as done:
            if self._photos:
                results = detect_photos(search, self._photos, self._files, out, done)
                self._export(results, search.names, form)
                count = sum(len(photo.detections) for photo in results)
                main = MAIN_FILES.get(form) or form
                where = f"{out.root / main}, drawn in {out.root / DRAWN}"
                for photo in results:
                    self._rank(photo)
                self._report(count, len(results), where)
            if videos:
                self._track(search, videos, form, done)
        self._finish()

    def run_on_cluster(self, load: Callable[[], Search], address: str, workers: int | None) -> None:
        if self._videos or self._form not in (None, "parquet"):
            raise VocalError(
                "--ray takes photos and writes Parquet; run without it for videos or other formats"
            )
        self._out.claim(export_names("parquet", self._photos))
        with cluster.connected(address):
            search = self._begin(load)
            with resume_file(self._out.root) as done:
                count, read = cluster.detect_on_cluster(
                    search, self._photos, self._out, done, workers, self._rank
                )
        self._report(count, read, str(self._out.root / MAIN_FILES["parquet"]))
        self._finish()

    def _claim(self, form: str) -> None:
        """Refuses now, and not after the last photo, if the run would replace a file of the user's."""
        out, photos = self._out, {self._files[name]: path for name, path in self._photos.items()}
        if photos:
            copied = [
                name for name in photos if form == "yolo" and not is_in_place(name, photos[name], out.root)
            ]
            exported = [f"{form}/{TOOL_FILES[form]}"] if form in TOOL_FILES else export_names(form, photos)
            out.claim([*exported, *map(image_file, copied), *map(drawing_file, photos)])
        for name in self._videos:
            out.claim(
                [*video_files(self._files[name], form), OBJECTS_FILE, *files_for(self._options.counting())]
            )

    def _begin(self, load: Callable[[], Search]) -> Search:
        """The format is no part of a run, so exports of the same detections add up."""
        search = load()
        inputs = sorted((name, photo_key(path)) for name, path in (self._photos | self._videos).items())
        fonts = installed_fonts()  # a new one may draw a name better
        self._out.begin(digest(search.key, inputs, self._options if self._videos else 1, fonts))
        return search

    def _export(self, results: list[PhotoResult], names: list[str], form: str) -> None:
        out = self._out
        if form in TOOL_FILES:
            photos = [
                ExportedPhoto(self._photos[p.name], replace(p, name=self._files[p.name])) for p in results
            ]
            return write_for_tool(form, photos, names, out, form)
        if form == "yolo":  # the other formats name the user's photos, and this one its copies
            for photo in results:
                for file, content in image_files(
                    self._files[photo.name], self._photos[photo.name], out.root
                ).items():
                    out.write(file, content)
            results = [replace(photo, name=self._files[photo.name]) for photo in results]
        for file, content in EXPORTS[form](results, names).items():
            out.write(file, content)

    def _rank(self, photo: PhotoResult) -> None:
        if self._ranking:
            self._ranking.add(photo)

    def _report(self, count: int, read: int, where: str) -> None:
        self._lines.append(f"{count} detections in {read} photos: {where}")
        if self._ranking:
            self._out.write(RANKING_FILE, self._ranking.table())
            self._lines += self._ranking.lines(self._out.root / RANKING_FILE)
        if skipped := len(self._photos) - read:
            warn(f"{skipped} of {len(self._photos)} photos could not be read")

    def _finish(self) -> None:
        inputs = {file_and_page(path)[0] for path in self._photos.values()}
        moved = self._out.finish(inputs)  # they may be the copies of an earlier run
        print("\n".join([*self._lines, moved]).rstrip())
        if self._faults:
            raise VocalError("; ".join(self._faults))

    def _readable_videos(self) -> dict[str, Path]:
        readable = {}
        if self._videos:
            extra("av", "video")
        for name, path in self._videos.items():
            try:
                require_text(name)
                with Video(path) as video:
                    size = next(video.frames()).picture.size
            except VocalError as error:
                self._faults.append(str(error))
            else:
                require_in_view(self._options.counting().regions, size, name)
                readable[name] = path
        if not readable and not self._photos:
            raise VocalError("; ".join(self._faults))
        return readable

    def _track(self, search: Search, videos: dict[str, Path], form: str, done: ResumeFile) -> None:
        results = {}
        for name, path in videos.items():
            results[name] = result = detect_video(
                search, self._files[name], path, self._options, form, self._out, done
            )
            objects, *regions = summary(result.tracks.counts, result.counting)
            drawing, table = (self._out.root / file for file in video_files(self._files[name], form))
            self._lines += [
                f"{name}: {objects} in {result.frames} frames: {table}, drawn in {drawing}",
                *regions,
            ]
            if result.fault:
                self._faults.append(
                    f"{result.fault}, so the results are those of the frames that could be read"
                )
        if not self._options.counting().regions:
            self._lines.append(HINT)
        for file, content in count_files(results, search.names).items():
            self._out.write(file, content)
