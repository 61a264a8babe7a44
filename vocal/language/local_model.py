"""Descriptions from a local instruct model."""

import re
from collections.abc import Callable, Sequence

from vocal.language import generation
from vocal.params import Precision
from vocal.support.cache import cached_replies, code_digest, digest
from vocal.support.errors import VocalError
from vocal.support.pretrained import load_pretrained, model_key
from vocal.support.runtime import best_device, network_dtype

_INSTRUCTION = "You describe how everyday things look, in one short sentence."
_MAX_TOKENS = 32


def ask_local_model(model: str, precision: Precision, questions: Sequence[tuple[str, str]]) -> list[str]:
    """The first sentence of the answer to each (question, start of the answer)."""
    dtype = network_dtype(precision)
    asked = {f"{question}\n{start}": (question, start) for question, start in questions}

    def answer(prompts: list[str], store: Callable[[str, str], None]) -> None:
        tokenizer = load_pretrained("AutoTokenizer", model)
        if not tokenizer.chat_template:
            raise VocalError(f"describe.model: {model} has no chat template; name an instruct model")
        network = load_pretrained("AutoModelForCausalLM", model, dtype=dtype).to(best_device())
        chats = {}
        for prompt in prompts:
            question, start = asked[prompt]
            messages = [{"role": "user", "content": f"{_INSTRUCTION} {question}"}]
            chats[prompt] = (
                tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True) + start
            )
        # Left alone, a small model repeats one phrase until the limit.
        generation.generate(
            network,
            tokenizer,
            chats,
            store,
            "Describing",
            lambda _: _MAX_TOKENS,
            _finished_clauses,
            no_repeat_ngram_size=3,
        )

    key = digest(model_key(model), dtype, code_digest(__file__, generation.__file__))
    replies = cached_replies(key, [f"{question}\n{start}" for question, start in questions], answer)
    return [_first_sentence(start, reply) for (_, start), reply in zip(questions, replies, strict=True)]


def _finished_clauses(reply: str) -> str:
    """Of a reply that the token limit cut off: its whole sentences and lines, or else its whole clauses."""
    return reply if re.search(r"[.!?](\s|$)|\n", reply) else reply.rpartition(",")[0]


def _first_sentence(start: str, reply: str) -> str:
    sentence = re.split(r"(?<=[.!?])\s|\n", reply, maxsplit=1)[0].rstrip()
    if not re.search(r"\w", sentence):
        return ""
    return start + (sentence if sentence[-1] in ".!?" else f"{sentence}.")
