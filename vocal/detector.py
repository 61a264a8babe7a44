"""The library's public face."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

import torch
from PIL import Image

from vocal.bank.bank import KIND, Bank
from vocal.bank.build import readable
from vocal.bank.extend import given_in
from vocal.bank.label_issue import LabelIssue
from vocal.classes import FEWEST_CHECKED, Example, GivenClass, PhotoSource
from vocal.detectors.cosine.scorer import CALIBRATION
from vocal.detectors.feature_cache import cached
from vocal.detectors.loading import default_model, load_classes, load_model, trained_predictor
from vocal.detectors.model import Model, SearchPlan
from vocal.detectors.predictor import Predictor
from vocal.detectors.presumed import fitted_with_checked_negatives
from vocal.detectors.questions import FLOOR, answers_in, best_questions
from vocal.detectors.thresholds import Threshold, by_class, checked
from vocal.detectors.tiles import windows
from vocal.detectors.trained import file as trained_file
from vocal.detectors.trained.file import TrainedDetector
from vocal.detectors.trained.model import refuse_to_learn
from vocal.detectors.trained.yolo_layout import in_yolo_layout
from vocal.encoders.sam import SAM, Sam, shared_sam
from vocal.evaluation.held_out import FEWEST_OBJECTS, DetectMany, Trial, trials
from vocal.formats.detections import Detection, MaskedDetection, TrackedDetection
from vocal.formats.drawing import with_detections
from vocal.formats.examples import Pictures
from vocal.formats.given import FilePath, Given, Photos
from vocal.formats.lazy_photo import Photo, identity_of
from vocal.formats.masks import encoded
from vocal.formats.onnx_file import BOXES, YOLO
from vocal.formats.photos import as_photo, photos_in, require_one_page
from vocal.formats.results import Detections, FrameDetections
from vocal.formats.video import VIDEO_SUFFIXES, Frame, Video
from vocal.language.phrases import require_readable
from vocal.support.cache import digest
from vocal.support.errors import VocalError, abridge, warn, warn_of
from vocal.support.loading import loaded_once
from vocal.support.pretrained import model_key
from vocal.support.progress import progress
from vocal.support.runtime import Runtime, device_named
from vocal.support.tensor_files import require_replaceable
from vocal.tracking.tracks import Tracks

Estimate = dict[str, dict[str, Any]]
OnPhoto = Callable[[Any, int], None]

_TRAINED = "a trained detector keeps no photos; see its `summary`, or use `vocal evaluate --bank`"
_NO_PHOTOS = (
    "a bank keeps no photos, so its own examples cannot be tested; "
    "give the examples in its place, or use `vocal evaluate --bank` on other labelled photos"
)


class Detector:
    """Finds classes that are given in words, in pictures, or both.

    `classes` are names, as a list or separated by commas. `examples` is a labelled COCO, YOLO or VOC dataset,
    a folder that has a folder of cut-outs for each class, or a dict from names to pictures; a name that
    appears only in such a folder or dict is known by its pictures alone. A picture is a cut-out, or a pair
    of a photo and a box (x1, y1, x2, y2). `vocabulary` is a text, CSV or YAML file. These three add up.

    `negatives` are pictures that show none of the classes, or a dict from a name to pictures that do not
    show that class. There, a picture without a box means all that is in the photo, besides its examples.

    `unlabelled` is a folder or a list of photos like those to search. Classes without examples learn from
    them what they look like there.

    `bank` is a file from `save`, `vocal train` or `vocal export`, in place of the classes. `model` names the
    OWL-ViT or OWLv2 that finds the boxes, or DETR. `checkpoint` is a trained `frozen` or `centernet2`
    detector to use instead.
    `device` is "cpu", "cuda", "cuda:N" or "mps"; the default is a GPU if there is one.

    A pickle holds the bank and the names of the networks, which load where it is used.

    Raises `VocalError` on any fault in the input.
    """

    def __init__(
        self,
        classes: str | Iterable[str] | None = None,
        *,
        examples: FilePath | Mapping[str, Pictures] | None = None,
        negatives: Pictures | Mapping[str, Pictures] | None = None,
        vocabulary: FilePath | None = None,
        unlabelled: Photos | None = None,
        bank: FilePath | None = None,
        checkpoint: FilePath | None = None,
        model: FilePath | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        given = Given().plus(classes, examples, negatives, vocabulary, unlabelled)
        if bool(given.classes) == (bank is not None) or (given.negatives and not given.classes):
            raise VocalError(
                "give either a bank, or at least one class through classes, examples or vocabulary"
            )
        require_readable(given.classes)
        if model and checkpoint:
            raise VocalError("give a model or a checkpoint, not both: a checkpoint names its own model")
        self._set_up(None if bank is None else load_classes(Path(bank)), checkpoint, model, device)
        if bank is None:
            self._fit(given)
            warn_of(self.doubts)
            if (examples is not None or vocabulary is not None) and self.unchecked:
                warn(self.unchecked)
        else:
            self._predictor  # noqa: B018, to refuse a bank for other networks now
            if given.unlabelled:
                self.add(unlabelled=given.unlabelled)

    @staticmethod
    def names_in(bank: FilePath) -> list[str]:
        """A bank's classes, whichever networks it is for."""
        return load_classes(Path(bank)).names

    @staticmethod
    def thresholds_in(bank: FilePath) -> dict[str, float]:
        """Those of its classes that have their own."""
        return dict(load_classes(Path(bank)).thresholds)

    @property
    def names(self) -> list[str]:
        return list(self._bank.names)

    @property
    def doubts(self) -> list[str]:
        """A sentence for each example that is probably wrong, naming it and saying what became of it."""
        return list(self._bank.doubts)

    @property
    def label_issues(self) -> list[LabelIssue]:
        """The doubted examples of a bank, each with its class's `name` and the `likelier` class."""
        return list(self._bank.label_issues) if isinstance(self._bank, Bank) else []

    @property
    def summary(self) -> str:
        """What training found of a trained detector's accuracy and speed. It is empty for a bank."""
        return self._trained.summary if self._trained else ""

    @property
    def has_bank(self) -> bool:
        """Whether it needs the large models. A `small` or `nano` detector and an export do not."""
        return bool(self._base or not self._trained)

    @property
    def unchecked(self) -> str | None:
        """A sentence on the classes whose examples are too few to tell a wrong one, if there are any."""
        if not self.learns_from_negatives:  # only that detector checks
            return None
        few = [name for name, listed in self.examples.items() if 0 < len(listed) < FEWEST_CHECKED]
        if not few:
            return None
        return (
            f"{abridge(few)}: too few examples to check them against each other, which takes {FEWEST_CHECKED}"
        )

    @property
    def examples(self) -> dict[str, list[str]]:
        """Each class's examples, as their file's name and box."""
        return self._bank.examples

    @property
    def unreadable_names(self) -> list[str]:
        """The classes without an example whose words cannot be read, for their script or their grammar."""
        if self._trained:
            return []
        unknown = len(self._base.names) if self._base and not self._base.support else 0  # it kept no words
        worded = [entry for entry in self._given.classes[unknown:] if not entry.examples]
        lost = readable(worded, self._model.info.space().params)[1] if worded else []
        return lost + [self._bank.names[i] for i in self._bank.name_rules.unread]

    @property
    def threshold(self) -> float:
        """For the classes without their own, where a call gives none. It can be set, and is saved."""
        return self._predictor.model.info.threshold if self._threshold is None else self._threshold

    @threshold.setter
    def threshold(self, threshold: float) -> None:
        self._threshold: float | None = self.threshold if threshold is None else checked(threshold)

    @property
    def thresholds(self) -> dict[str, float]:
        """Each class's. Set it to a dict of the classes that are to have their own; that is saved too."""
        return dict.fromkeys(self.names, self.threshold) | self._thresholds

    @thresholds.setter
    def thresholds(self, thresholds: Mapping[str, float]) -> None:
        self._thresholds: dict[str, float] = by_class(thresholds, self.names)

    def thresholds_for(self, threshold: Threshold) -> dict[str, float]:
        """Each class's in a call with this `threshold`: a number for all, or a dict for some."""
        if threshold is None or isinstance(threshold, Mapping):
            return self.thresholds | by_class(threshold or {}, self.names)
        return dict.fromkeys(self.names, checked(threshold))

    @property
    def tiles(self) -> int:
        """How many tiles along each side a photo is searched in."""
        return self._bank.tiles

    @property
    def device(self) -> str | None:
        """The one that was asked for."""
        return None if self._device is None else str(self._device).strip().lower()

    @property
    def batch_size(self) -> int:
        """So many photos go through the networks at a time."""
        return self._runtime.batch_size

    @property
    def learns_from_negatives(self) -> bool:
        return not self._trained and self._model.info.learns_from_negatives

    def same_object_iou(self, one: str, other: str) -> float:
        """Above it, boxes of these classes are one object under two names. It is 1 if they may overlap."""
        head, names = self._predictor.head, self._bank.names
        if one not in names or other not in names:
            return head.object_iou
        return float(head.same_object_iou(*(torch.tensor([names.index(name)]) for name in (one, other))))

    def fingerprint(self, masks: bool | FilePath = False) -> str:
        """Changes whenever the detections would, apart from the threshold."""
        return digest(
            model_key(str(self._checkpoint or CALIBRATION)),
            self._predictor.key,
            masks and self._sam(masks).key,
        )

    def save(self, path: FilePath) -> None:
        """Store the bank or the trained detector. It needs no photo and no vocabulary file any more.

        It replaces an earlier bank, a trained detector also one of its kind, and neither any other file.
        """
        require_replaceable(Path(path), *([trained_file.KIND] if self._trained else []), KIND)
        self._stored().save(Path(path))

    def detect(
        self,
        photo: PhotoSource,
        threshold: Threshold = None,
        *,
        all_labels: bool = False,
        masks: bool | FilePath = False,
    ) -> Detections:
        """The boxes that score above `threshold`, which is a number or a dict by class, best first.

        `photo` is a path, a file's bytes, a PIL image, or an RGB array (H, W, 3). An object gets its best
        label alone, unless `all_labels` is set or the detector is on DETR or `centernet2`. `masks` gives
        each a `mask` from SAM, and may name the model.
        """
        if isinstance(photo, str | PathLike) and Path(photo).suffix.lower() in VIDEO_SUFFIXES:
            raise VocalError(
                f"{photo} is a video; `Detector.track` gives the detections in each of its frames"
            )
        require_one_page(photo)
        return next(self.detect_many([photo], threshold, all_labels=all_labels, masks=masks))

    def detect_many(
        self,
        photos: Photos,
        threshold: Threshold = None,
        *,
        all_labels: bool = False,
        masks: bool | FilePath = False,
        cache: bool = True,
    ) -> Iterator[Detections]:
        """`detect` for each photo of a folder or a stream, in order. A GPU takes them in batches.

        Turn `cache` off for pictures that will not come again, such as a video's frames.
        """
        predictor, least = self._predictor, self.thresholds_for(threshold)
        for photo, found in _above(predictor, map(Photo.of, photos_in(photos)), least, all_labels, cache):
            if masks:
                with self._runtime.exclusive():
                    pairs = zip(
                        found, self._sam(masks).masks(photo.image, [d.box for d in found], cache), strict=True
                    )
                    found = [
                        MaskedDetection(d.name, d.score, d.box, photo.size, encoded(m)) for d, m in pairs
                    ]
            yield Detections(found, predictor.bank.names, photo)

    def track(
        self, video: FilePath, threshold: Threshold = None, *, every: int = 1
    ) -> Iterator[FrameDetections]:
        """The detections in every `every`th frame of a video file, each with the `track_id` of its object.

        A damaged video gives the frames that can be read, and then raises.
        """
        least = self.thresholds_for(threshold)
        if not isinstance(every, int) or every < 1:
            raise VocalError(f"every cannot be {every!r}; it accepts a whole number from 1 up")
        with Video(Path(video)) as file:
            frames: deque[Frame] = deque()  # those of the batch that is being searched

            def photos() -> Iterator[Photo]:
                for frame in file.frames(every):
                    frames.append(frame)
                    yield Photo.of(frame.picture)

            pairs = (
                (frames.popleft(), found)
                for _, found in _above(self._predictor, photos(), least, cache=False)
            )
            for tracked in Tracks(file.rate / every, least).follow(pairs):
                rows = zip(tracked.detections, tracked.ids, strict=True)
                result = FrameDetections(
                    (TrackedDetection(one.name, one.score, one.box, track) for one, track in rows),
                    self.names,
                    Photo.of(tracked.frame.picture),
                )
                result.frame, result.time = tracked.frame.number, tracked.frame.time
                yield result
        if file.fault:
            raise VocalError(file.fault)

    def prefetch(self, photo: PhotoSource) -> None:
        """Cache all of the photo's features, so that it is searched quickly even after examples are added."""
        next(self._predictor.extract([Photo.of(photo)], appearance=True))

    def add(
        self,
        classes: str | Iterable[str | GivenClass] | None = None,
        *,
        examples: FilePath | Mapping[str, Pictures] | None = None,
        negatives: Pictures | Mapping[str, Pictures] | None = None,
        vocabulary: FilePath | None = None,
        unlabelled: Photos | None = None,
    ) -> None:
        """Learn more classes, examples, negatives or photos. After an error, the detector is as it was.

        The result is that of giving them all at once. A bank from the pipeline or from an earlier release
        has no support set, so there the stored heads are blended with new ones.
        """
        known = set(self.doubts)
        given = self._given.plus(classes, examples, negatives, vocabulary, unlabelled)
        require_readable(given.classes)
        self._fit(given)
        warn_of([doubt for doubt in self.doubts if doubt not in known])

    def refit(
        self,
        classes: Sequence[GivenClass],
        negatives: Sequence[Example],
        kept: Mapping[str, str],
        on_photo: OnPhoto | None = None,
        unlabelled: Photos | None = None,
    ) -> "Detector":
        """A new detector on the same networks, for a caller that keeps the examples and may take some back.

        It has the classes in `kept`, each under its new name, and then learns as `add` does, in silence.
        `on_photo` is called before a photo's features are extracted, with the photo and the number of tiles.
        """
        if isinstance(self._bank, TrainedDetector):
            refuse_to_learn()
        other, ids = object.__new__(Detector), [self.names.index(name) for name in kept]
        other._set_up(
            self._bank.only(ids, list(kept.values())) if ids else None,
            self._checkpoint,
            self._name,
            self._device,
        )
        other._model, other._threshold = self._model, self._threshold
        other._thresholds = {kept[name]: own for name, own in self._thresholds.items() if name in kept}
        other._fit(other._given.plus(classes, None, cast(Pictures, negatives), None, unlabelled), on_photo)
        return other

    def questions(self, photos: Photos, count: int = 12) -> list[tuple[Any, Detection]]:
        """The (photo, detection) pairs whose yes or no would teach the most. None is answered yet."""
        predictor, given = self._predictor, self._given
        answers, searched = answers_in(given), map(Photo.of, progress(photos_in(photos), "Searching"))
        candidates = (
            (photo.source, answers[identity_of(photo.source)].worth_asking(found))
            for photo, found in predictor(searched, FLOOR, all_labels=True)
        )
        return best_questions(candidates, given, count)

    def estimate(self, threshold: Threshold = None) -> Estimate:
        """Each class's `precision` and `recall` in percent, on held-out boxed examples and negatives.

        `objects` is how many examples were tested, and `errors` counts by kind. A figure is None if there
        are too few answers to tell. A loaded bank's examples cannot be tested, which a `reason` says.
        """
        least = self.thresholds_for(threshold)
        distinct = list(set(least.values()))
        estimates = dict(zip(distinct, self.estimates(distinct), strict=True))
        return {name: estimates[least[name]][name] for name in estimates[distinct[0]]}

    def estimates(self, thresholds: Iterable[float]) -> list[Estimate]:
        """`estimate` at each of several thresholds, for the price of one."""

        if self._trained:
            return [
                {name: Trial().at(one) | {"reason": _TRAINED} for name in self.names} for one in thresholds
            ]

        def fitted(given: Given) -> DetectMany:
            predictor = self._fitted(given)
            return lambda photos, floor: (found for _, found in predictor(map(Photo.of, photos), floor))

        stored = self._base.examples if self._base else {}
        blended = stored.values() if self._base and not self._base.support else ()
        learned = {source.rpartition(" [")[0] for sources in blended for source in sources}
        tried = trials(fitted, self._given, self.same_object_iou, learned)
        reasons = {
            name: {"reason": _NO_PHOTOS}
            for name, trial in tried.items()
            if stored.get(name) and len(trial.objects) < FEWEST_OBJECTS
        }
        return [
            {name: trial.at(threshold) | reasons.get(name, {}) for name, trial in tried.items()}
            for threshold in thresholds
        ]

    def as_module(
        self, size: tuple[int, int] | None = None, layout: str = BOXES
    ) -> tuple[torch.nn.Module, tuple[int, int]]:
        """All of `detect` as a module that `torch.export` can trace, and the photo's size that it is for.

        That is `size` as (width, height), or else the size of the examples' photos.
        """
        if not (traceable := self._predictor.head.traceable):
            raise VocalError("it is not for OWL-ViT; build it again with the default model")
        is_given, size = bool(size), size or self._bank.usual_photo or (1280, 960)
        if layout == YOLO:
            return in_yolo_layout(None if self.has_bank else traceable(size), size, is_given)
        if len(windows(*size)) > 1 and self.has_bank:
            sides = f"{size[0]} x {size[1]}"
            warn(f"a photo of {sides} is searched whole, where the library also searches its parts")
        return traceable(size), size

    def __getstate__(self) -> dict[str, Any]:
        return {
            "base": self._stored(),
            "checkpoint": self._checkpoint,
            "model": self._name,
            "device": self._device,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_up(**state)

    def _set_up(
        self,
        base: Bank | TrainedDetector | None,
        checkpoint: FilePath | None,
        model: FilePath | None,
        device: str | torch.device | None,
    ) -> None:
        self._trained = base if isinstance(base, TrainedDetector) else None
        self._base = base.bank if isinstance(base, TrainedDetector) else base
        self._name, self._device = str(model) if model else None, device
        if self._trained and not self._base and (model or checkpoint):
            raise VocalError(
                "this trained detector holds its own network; use it without a model or a checkpoint"
            )
        self._checkpoint = Path(checkpoint).absolute() if checkpoint else None
        self._given = given_in(base) if isinstance(base, Bank) else Given()
        self._threshold, self._thresholds = (base.threshold, base.thresholds) if base else (None, {})
        if base:
            self._bank = base

    @loaded_once
    def _runtime(self) -> Runtime:
        return Runtime(device=device_named(self._device))

    @loaded_once
    def _model(self) -> Model:
        if self._checkpoint:
            return load_model(self._checkpoint, self._runtime)
        return default_model(self._name, self._base, self._runtime)

    @loaded_once
    def _predictor(self) -> Predictor:
        if self._trained:
            return trained_predictor(self._trained, self._model if self._base else None, self._runtime)
        return Predictor(self._model, self._bank)

    def _fitted(self, given: Given, on_photo: OnPhoto | None = None) -> Predictor:
        if self._trained:
            refuse_to_learn()
        extract = cached(self._model)

        def reported(photos: Sequence[Photo], plan: SearchPlan) -> list[Any]:
            if on_photo:
                for photo in photos:
                    on_photo(photo.source, plan.tiles)
            return extract(photos, plan)

        def fit(given: Given) -> Predictor:
            with self._runtime.exclusive(), torch.no_grad():
                return Predictor(self._model, self._model.fit(given, self._base, reported))

        return fitted_with_checked_negatives(fit, given)

    def _fit(self, given: Given, on_photo: OnPhoto | None = None) -> None:
        self._predictor = predictor = self._fitted(given, on_photo)
        self._given, self._bank = given, predictor.bank

    def _stored(self) -> Bank | TrainedDetector:
        return replace(self._bank, threshold=self.threshold, thresholds=self._thresholds)

    def _sam(self, masks: bool | FilePath) -> Sam:
        return shared_sam(str(masks) if isinstance(masks, str | PathLike) else SAM, self._runtime)


def _above(
    predictor: Predictor,
    photos: Iterable[Photo],
    least: Mapping[str, float],
    all_labels: bool = False,
    cache: bool = True,
) -> Iterator[tuple[Photo, list[Detection]]]:
    """After suppression, so that one class's threshold changes no other class's boxes."""
    floor = min(least.values())
    for photo, found in predictor(photos, floor, all_labels, cache):
        yield photo, [one for one in found if least[one.name] == floor or one.score > least[one.name]]


def draw(photo: PhotoSource, detections: Iterable[Detection]) -> Image.Image:
    """A copy of the upright photo with each detection's box and mask, and labels where they fit."""
    return with_detections(as_photo(photo), detections, getattr(detections, "names", ()))
