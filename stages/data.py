"""Read the datasets into tables, and split their boxes."""

from stages import artifacts
from vocal.classes import save_vocabulary
from vocal.formats.datasets.prepare import prepare_data
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.files import write_table


def main() -> None:
    params = load_params()
    split = prepare_data(params.data, params.seed)
    save_vocabulary(artifacts.CLASSES, split.vocabulary)
    write_table(artifacts.IMAGES, split.images)
    write_table(artifacts.CAPTIONS, split.captions)
    write_table(artifacts.EXAMPLES, split.examples)
    write_table(artifacts.TRAINING_BOXES, split.training_boxes)
    write_table(artifacts.SCORED_BOXES, split.scored_boxes)


if __name__ == "__main__":
    exit_on_error(main)
