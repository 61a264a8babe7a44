"""The weight that alignment gives to two wrong examples of five. Run it after `dvc repro`."""

import random
from dataclasses import replace
from statistics import fmean

from stages import artifacts
from vocal.classifiers.aggregator import Aggregator
from vocal.classifiers.align import BankBuilder
from vocal.classifiers.embeddings import Embeddings
from vocal.params_file import load_params
from vocal.vocabulary import load_vocabulary


def main() -> None:
    params, vocabulary = load_params(), load_vocabulary(artifacts.VOCABULARY)
    clean, aggregator = Embeddings.load(artifacts.EMBEDDINGS), Aggregator.load(artifacts.AGGREGATOR)
    full = [class_id for class_id, views in enumerate(clean.examples) if len(views) == 5]
    for draw in range(3):
        rng, examples = random.Random(draw), [views.clone() for views in clean.examples]
        for class_id in full:
            for slot, other in enumerate(rng.sample([i for i in full if i != class_id], 2)):
                examples[class_id][slot] = clean.examples[other][rng.randrange(5)]
        builder = BankBuilder(vocabulary, replace(clean, examples=examples), aggregator)
        weights = builder.build(params.alpha, params.align).input_weights
        share = fmean(sum(weight for _, weight in weights[i]["examples"][:2]) for i in full)
        print(f"draw {draw}: {share:.1%} of the weight over {len(full)} classes; the plain mean gives 40%")


if __name__ == "__main__":
    main()
