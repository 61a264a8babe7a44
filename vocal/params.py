"""The schema of `params.yaml`. docs/parameters.md explains each key."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

Precision = Literal["auto", "float32", "bfloat16"]
ClassifierName = Literal[
    "multimodal",
    "text",
    "vision",
    "name",
    "vision_mean",
    "vision_mean_text",
    "text_descriptions",
    "text_elements",
]

KindName = Literal["frozen", "centernet2", "baron"]  # each is a folder under vocal/detectors
DatasetFormat = Literal["coco", "yolo", "voc", "labelme", "label-studio", "cvat"]
Strategy = Literal["names", "enriched", "curriculum", "anti_curriculum", "sampled"]

OWL_VIT, DETR = "google/owlvit-base-patch32", "facebook/detr-resnet-50"
_PUBLISHED = ("sample", "coco-mini", "lvis", "coco")

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Name = Annotated[str, Field(min_length=1)]
FilePath = Annotated[Path, Field(strict=False)]

EQUAL_WEIGHTS = "equal_weights"  # the classifier that `multimodal` is without alignment


class Section(BaseModel):
    # Strict, so that `steps: true` or `alpha: "0,3"` is an error and not a guess.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class DataParams(Section):
    dataset: Name = "sample"
    format: DatasetFormat | None = None
    annotations: FilePath | None = None
    novel: list[Name] = []
    scored_share: float = Field(default=0.3, gt=0, lt=1)
    transfer: list[Literal["coco", "objects365"]] = []
    root: FilePath = Path("inputs/dataset")
    synonyms: FilePath = Path("inputs/synonyms.txt")
    examples_per_class: int = Field(default=5, ge=1, le=2000)
    example_folder: FilePath | None = None

    @model_validator(mode="after")
    def _refuse_impossible_datasets(self) -> Self:
        if not self.format and self.dataset not in _PUBLISHED:
            raise ValueError(
                f"data.dataset cannot be {self.dataset!r}; it accepts {' | '.join(_PUBLISHED)}, "
                "or any name for your own once data.format names its format"
            )
        if not self.format and (self.novel or self.annotations):
            raise ValueError("novel and annotations are for your own dataset, which needs data.format")
        if self.format and self.dataset in (*_PUBLISHED, "alignment", "backtranslation"):
            raise ValueError(f"data.dataset cannot be {self.dataset!r} for your own; give it another name")
        if self.dataset in self.transfer:
            raise ValueError(f"transfer cannot hold {self.dataset}, the dataset that is trained on")
        return self


class DescribeParams(Section):
    backend: Literal["local", "openai", "file"] = "local"
    model: Name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    file: FilePath = Path("inputs/descriptions.json")
    count: int = Field(default=5, ge=1, le=10)
    base_url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    concurrency: int = Field(default=8, ge=1, le=64)


class BacktranslateParams(Section):
    backend: Literal["transformers", "fairseq"] = "transformers"
    model: Name = "google/flan-t5-base"
    pivots: list[Literal["de", "ru"]] = ["de"]
    share: Share = 0.2
    limit: Annotated[int, Field(ge=0)] | None = 400

    @property
    def writes_russian(self) -> bool:
        return not self.model.startswith("google/flan-t5")

    @model_validator(mode="after")
    def _refuse_flan_russian(self) -> Self:
        if "ru" in self.pivots and not self.writes_russian:
            raise ValueError(
                f"{self.model} cannot write Russian; set pivots to [de], "
                "or model to facebook/wmt19-{source}-{target}"
            )
        return self


class EncoderParams(Section):
    backend: Literal["transformers", "open_clip"] = "transformers"
    model: Name = "google/siglip-base-patch16-224"
    pretrained: Name | None = None
    regions: Literal["auto", "crops"] = "auto"
    image_size: int = Field(default=384, ge=32, le=1024)
    appearance: Name | None = "facebook/dinov2-small"

    @property
    def is_openai_b32(self) -> bool:
        """Whether this is OpenAI's CLIP ViT-B/32. A local checkpoint of that architecture is taken for it."""
        if self.model == "ViT-B-32-quickgelu":
            return self.pretrained == "openai" or Path(self.pretrained or "").is_file()
        return self.model in ("openai/clip-vit-base-patch32", "hf-hub:timm/vit_base_patch32_clip_224.openai")

    @model_validator(mode="after")
    def _refuse_wrong_weights(self) -> Self:
        brings_weights = self.backend == "transformers" or self.model.startswith(("hf-hub:", "local-dir:"))
        if brings_weights and self.pretrained:
            raise ValueError(f"pretrained must be null, since {self.model} names its own weights")
        if not brings_weights and not self.pretrained:
            raise ValueError("pretrained must be an open_clip tag, such as openai, or a checkpoint file")
        return self


class EmbedParams(Section):
    augmentations: int = Field(default=5, ge=0, le=20)
    boxes_per_base_class: int = Field(default=40, ge=0)


class RegionParams(Section):
    model: Name = "auto"
    image_size: Annotated[int, Field(ge=64, le=1333)] | None = None
    training_photos: int = Field(default=300, ge=1)
    extra_boxes: Annotated[int, Field(ge=0, le=2000)] | None = None
    templates: bool = True
    tiles: Annotated[int, Field(ge=1, le=8)] | None = None
    box_head_steps: int = Field(default=0, ge=0)
    centernet2: FilePath | None = None

    @property
    def needs_detr(self) -> bool:
        return bool(self.box_head_steps or self.centernet2)

    @property
    def network(self) -> str:
        """`model`, with `auto` settled."""
        return self.model if self.model != "auto" else DETR if self.needs_detr else OWL_VIT


class VisionParams(Section):
    folder: FilePath | None = None
    blocks: int = Field(default=4, ge=0, le=24)
    prototype_blend: Share = 0.5
    steps: int = Field(default=150, ge=0)
    classes_per_step: int = Field(default=32, ge=2)
    max_examples: int = Field(default=5, ge=1, le=100)
    learning_rate: Positive = 0.0001
    temperature: Positive = 0.07
    held_out_share: float = Field(default=0.25, gt=0, lt=1)


class AlignParams(Section):
    text: Literal["descriptions", "elements"] = "descriptions"
    text_classifier: Literal["descriptions", "elements"] | None = None
    name_weight: float = Field(default=0.75, ge=0, lt=1)
    aggregator_share: float = Field(default=0.5, ge=0, le=1)
    solver: Literal["batched", "pot"] = "batched"
    cost: Literal["mismatch", "distance"] = "mismatch"
    marginal_penalty: float = Field(default=0.5, ge=0.001, le=1000)
    entropy: float = Field(default=0.05, ge=0.001, le=1000)
    fitted_head: bool = True


class DetectorParams(Section):
    kind: KindName = "frozen"
    classifier: ClassifierName = "multimodal"
    strategy: Strategy = "sampled"
    repeat: int = Field(default=0, ge=0, le=1000)


class FrozenParams(Section):
    steps: int = Field(default=150, ge=0)
    learning_rate: Positive = 0.0003
    caption_weight: float = Field(default=0.05, ge=0)
    projection_penalty: float = Field(default=20.0, ge=0)


class CenterNet2Params(Section):
    weights: Name | None = None
    backbone: Literal["resnet50", "resnet18"] = "resnet50"
    backbone_weights: Name | None = "timm/resnet50.a1_in1k"
    masks: bool = True
    class_bias: bool = True
    optimiser: Literal["adamw", "adam"] = "adamw"
    steps: int = Field(default=90_000, ge=0)
    warmup_steps: int = Field(default=10_000, ge=0)
    learning_rate: Positive = 0.0002
    batches_per_step: int = Field(default=8, ge=1)
    photos_per_batch: int = Field(default=8, ge=1)
    train_size: int = Field(default=640, ge=64, le=2048)
    scale_range: list[Annotated[float, Field(gt=0, le=4)]] = Field(
        default=[0.1, 2.0], min_length=2, max_length=2
    )
    train_proposals: int = Field(default=2000, ge=1)
    regions_per_photo: int = Field(default=512, ge=4)
    federated_classes: int = Field(default=50, ge=1)
    image_label_folder: FilePath | None = None
    image_label_steps: int = Field(default=90_000, ge=0)
    image_label_warmup_steps: Annotated[int, Field(ge=0)] | None = None
    test_size: int = Field(default=800, ge=32, le=2048)
    test_proposals: int = Field(default=256, ge=1)

    @property
    def uses_image_labels(self) -> bool:
        return self.image_label_folder is not None and self.image_label_steps > 0

    @property
    def second_warmup_steps(self) -> int:
        given = self.image_label_warmup_steps
        return self.warmup_steps // 10 if given is None else given

    @model_validator(mode="after")
    def _refuse_reversed_range(self) -> Self:
        if self.scale_range[0] > self.scale_range[1]:
            raise ValueError("scale_range must be [smallest, largest]")
        return self


class BaronParams(Section):
    backbone: Literal["resnet50", "resnet18"] = "resnet50"
    backbone_weights: Name | None = "timm/resnet50.a1_in1k"
    caffe_style: bool = False
    siglip_padding: Annotated[int, Field(ge=1, le=64)] | None = None
    optimiser: Literal["sgd", "adamw"] = "sgd"
    steps: int = Field(default=90_000, ge=0)
    warmup_steps: int = Field(default=1000, ge=0)
    learning_rate: Positive = 0.02
    batches_per_step: int = Field(default=8, ge=1)
    photos_per_batch: int = Field(default=2, ge=1)
    image_size: int = Field(default=800, ge=64, le=2048)
    train_proposals: int = Field(default=2000, ge=1)
    regions_per_photo: int = Field(default=512, ge=4)
    caption_weight: float = Field(default=10.0, ge=0)
    queue: int = Field(default=1024, ge=1, le=16384)
    test_proposals: int = Field(default=1000, ge=1)

    @model_validator(mode="after")
    def _refuse_caffe_resnet18(self) -> Self:
        if self.caffe_style and self.backbone != "resnet50":
            raise ValueError("caffe_style needs the backbone resnet50")
        return self


class LaunchParams(Section):
    processes: Annotated[int, Field(ge=1, le=64)] | None = None
    machines: int = Field(default=1, ge=1)
    url: Annotated[str, Field(pattern=r"^tcp://.+:\d+$")] | None = None
    checkpoint_seconds: float = Field(default=300.0, ge=0)
    loaders: Annotated[int, Field(ge=0, le=64)] | None = None

    @model_validator(mode="after")
    def _require_meeting_place(self) -> Self:
        if self.machines > 1 and self.url is None:
            raise ValueError("several machines need a url, tcp://HOST:PORT, on the first of them")
        return self


class DetectParams(Section):
    classifiers: list[ClassifierName] = Field(default=list(get_args(ClassifierName)), min_length=1)
    max_detections: int = Field(default=100, ge=1, le=1000)
    all_labels: bool = False


class SynonymParams(Section):
    sets: int = Field(default=5, ge=0, le=20)
    ask_model: bool = False
    held_out_share: Share = 0.25


class Params(Section):
    alpha: Share = 0.5
    seed: int = Field(default=0, ge=0, lt=2**32)
    precision: Precision = "auto"
    data: DataParams = DataParams()
    describe: DescribeParams = DescribeParams()
    backtranslate: BacktranslateParams = BacktranslateParams()
    encoder: EncoderParams = EncoderParams()
    embed: EmbedParams = EmbedParams()
    regions: RegionParams = RegionParams()
    train_vision: VisionParams = VisionParams()
    align: AlignParams = AlignParams()
    synonyms: SynonymParams = SynonymParams()
    detector: DetectorParams = DetectorParams()
    frozen: FrozenParams = FrozenParams()
    centernet2: CenterNet2Params = CenterNet2Params()
    baron: BaronParams = BaronParams()
    launch: LaunchParams = LaunchParams()
    detect: DetectParams = DetectParams()

    @property
    def training_seed(self) -> int:
        """For the detector alone, so that a repeat sees the same examples, captions and synonym sets."""
        return self.seed + 1000 * self.detector.repeat

    @model_validator(mode="after")
    def _refuse_impossible_mixes(self) -> Self:
        if self.synonyms.ask_model and self.describe.backend == "file":
            raise ValueError("synonyms.ask_model needs describe.backend to be local or openai")
        if self.embed.boxes_per_base_class < 2 and self.train_vision.folder is None:
            raise ValueError(
                "embed.boxes_per_base_class must be at least 2, unless train_vision.folder is set"
            )
        return self
