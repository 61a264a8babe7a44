"""Machine translation with a `transformers` sequence-to-sequence model."""

from collections.abc import Callable, Sequence

from vocal.language import generation
from vocal.language.backtranslate import model_for
from vocal.params import Precision
from vocal.support.cache import cached_replies, code_digest, digest
from vocal.support.pretrained import load_pretrained, model_key
from vocal.support.runtime import best_device, network_dtype

_LANGUAGES = {"en": "English", "de": "German", "ru": "Russian"}
_SHORTEST_LOOP = 5  # tokens


def translate(model: str, precision: Precision, texts: Sequence[str], source: str, target: str) -> list[str]:
    """A `model` with `{source}` and `{target}` in it is one model a direction; any other is instructed."""
    name, dtype = model_for(model, source, target), network_dtype(precision)
    instruction = f"translate {_LANGUAGES[source]} to {_LANGUAGES[target]}: " if name == model else ""

    def answer(prompts: list[str], store: Callable[[str, str], None]) -> None:
        generation.generate(
            load_pretrained("AutoModelForSeq2SeqLM", name, dtype=dtype).to(best_device()),
            load_pretrained("AutoTokenizer", name),
            {prompt: prompt for prompt in prompts},
            store,
            f"Translating {source} to {target}",
            lambda length: 2 * length,
            # An instructed model falls into loops, and one loop keeps its whole batch running.
            no_repeat_ngram_size=_SHORTEST_LOOP if instruction else 0,
        )

    key = digest(model_key(name), dtype, code_digest(__file__, generation.__file__))
    # A translation that was cut off is empty, and a model would make up the translation of that.
    replies = iter(cached_replies(key, [instruction + text for text in texts if text], answer))
    return [next(replies) if text else "" for text in texts]
