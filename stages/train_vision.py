"""Train the vision classifier on base classes."""

from stages import artifacts
from vocal.classifiers.embeddings import load_pool
from vocal.classifiers.instances import PooledInstances
from vocal.classifiers.train_vision import train_aggregator
from vocal.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.files import write_json
from vocal.support.resume import checkpoint_path


def main() -> None:
    params = load_params()
    encoder, pool = load_pool(artifacts.INSTANCES)
    checkpoint = checkpoint_path(artifacts.INSTANCES, params.train_vision, params.seed)
    model, history = train_aggregator(
        PooledInstances(pool), encoder, params.train_vision, params.seed, checkpoint
    )
    model.save(artifacts.AGGREGATOR)
    write_json(artifacts.PLOTS / "vision_loss.json", history.to_dicts())


if __name__ == "__main__":
    exit_on_error(main)
