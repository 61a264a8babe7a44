"""Which class vectors a detector trains with, and when."""

from dataclasses import dataclass

from vocal.classifiers.bank import Bank, Classifier
from vocal.params import DetectorParams


@dataclass(frozen=True)
class Curriculum:
    encoder: str
    early: Classifier  # for the first half of training
    late: Classifier

    @classmethod
    def of(cls, params: DetectorParams, named: Bank, enriched: Bank, class_ids: list[int]) -> "Curriculum":
        banks = {
            "names": (named, named),
            "enriched": (enriched, enriched),
            "curriculum": (named, enriched),
            "anti_curriculum": (enriched, named),
        }[params.strategy]
        return cls(named.encoder, *(bank.classifiers[params.trained_classifier][class_ids] for bank in banks))

    def at(self, step: int, steps: int) -> Classifier:
        return self.early if 2 * step < steps else self.late
