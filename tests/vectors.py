"""A made-up embedding space: each class is a direction, and words and pictures lie in two separate cones."""

import torch
from torch.nn.functional import normalize

from vocal.bank.aggregator import Aggregator
from vocal.bank.align import BankBuilder
from vocal.bank.embeddings import Embeddings
from vocal.classes import ObjectClass
from vocal.detectors.curriculum import Curriculum
from vocal.params import AlignParams, DetectorParams, Params

WIDTH = 64


class Space:
    def __init__(self, classes=6, seed=0):
        torch.manual_seed(seed)
        self.meanings = normalize(torch.randn(classes, WIDTH))
        self.text_cone, self.image_cone = normalize(torch.randn(2, WIDTH))
        self.vocabulary = [
            ObjectClass(
                "made-up", f"name {i}", "base", (f"seen {i}", f"unseen {i}"), held_out=(f"unseen {i}",)
            )
            for i in range(classes)
        ]
        self.embeddings = Embeddings(
            encoder="made-up",
            names=[entry.name for entry in self.vocabulary],
            prompts={
                w: self.texts(i, 2) for i, c in enumerate(self.vocabulary) for w in (c.name, *c.synonyms)
            },
            descriptions=[self.texts(i, 5) for i in range(classes)],
            elements=[self.texts(i, 5) for i in range(classes)],
            examples=[self.pictures(i, 5, 2) for i in range(classes)],
            description_texts=[list("abcde")] * classes,
            element_texts=[list("vwxyz")] * classes,
            example_sources=[list("12345")] * classes,
            reference=normalize(self.text_cone + normalize(torch.randn(50, WIDTH))),
        )
        self.aggregator = Aggregator("made-up", WIDTH, 1, 0.5).eval()
        self.aggregator.centre.copy_(self.image_cone / 1.6)

    def _near(self, cone, class_id, shape):
        return normalize(cone + self.meanings[class_id] + 0.1 * torch.randn(*shape, WIDTH), dim=-1)

    def texts(self, class_id, *shape):
        return self._near(self.text_cone, class_id, shape)

    def pictures(self, class_id, *shape):
        return self._near(self.image_cone, class_id, shape)

    def curriculum(self, strategy, classifier="multimodal"):
        builder = BankBuilder(self.vocabulary, self.embeddings, self.aggregator)
        banks = [builder.build(0.5, AlignParams(), enriched=choice) for choice in (False, True)]
        params = Params(detector=DetectorParams(classifier=classifier, strategy=strategy))
        return Curriculum.of(
            params, classifier, *banks, self.vocabulary, self.embeddings, list(range(len(self.vocabulary)))
        )
