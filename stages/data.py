"""Read the dataset into tables, and split its boxes."""

from dataclasses import replace

from stages import artifacts
from vocal.datasets.sources import load_dataset
from vocal.datasets.split import split_boxes
from vocal.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.files import write_table
from vocal.vocabulary import save_vocabulary, with_synonym_file


def main() -> None:
    params = load_params()
    dataset = load_dataset(params.data.dataset, params.data.root)
    dataset = replace(dataset, vocabulary=with_synonym_file(dataset.vocabulary, params.data.synonyms))
    split = split_boxes(dataset, params.data.examples_per_class, params.seed)
    save_vocabulary(artifacts.VOCABULARY, dataset.vocabulary)
    write_table(artifacts.IMAGES, dataset.images)
    write_table(artifacts.CAPTIONS, dataset.captions)
    write_table(artifacts.EXAMPLES, split.examples)
    write_table(artifacts.TRAINING_BOXES, split.training_boxes)
    write_table(artifacts.SCORED_BOXES, split.scored_boxes)


if __name__ == "__main__":
    exit_on_error(main)
