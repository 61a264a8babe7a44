"""A local model's reply that reaches the token limit is not taken for a whole one."""

import pytest
import transformers

from vocal.language.local_model import ask_local_model
from vocal.language.translators import translate


def keep_going(monkeypatch, model):
    """Tokens 1 and 2 are the stand-ins' end tokens."""
    generate = model.generate
    options = {
        "exponential_decay_length_penalty": None,
        "forced_eos_token_id": None,
        "suppress_tokens": [1, 2],
    }
    monkeypatch.setattr(model, "generate", lambda *given, **named: generate(*given, **named | options))


@pytest.mark.parametrize(
    ("reply", "ends", "expected"),
    [
        (" fur and", False, ""),
        (" fur, paws and", False, "A cat has fur."),
        (" fur, paws. And", False, "A cat has fur, paws."),
        (" fur, paws", True, "A cat has fur, paws."),
    ],
)
def test_only_finished_clauses_describe_a_class(instruct_model, monkeypatch, reply, ends, expected):
    """The real generation decides whether it ends; the stand-in's letters are read as `reply`."""
    if not ends:
        keep_going(monkeypatch, transformers.LlamaForCausalLM)
    monkeypatch.setattr(transformers.PreTrainedTokenizerBase, "batch_decode", lambda *_, **__: [reply])
    for _ in range(2):  # the second is from the cache
        assert ask_local_model(instruct_model, "float32", [("What is a cat?", "A cat has")]) == [expected]


def test_a_translation_that_is_cut_off_is_empty_and_stays_so_on_the_way_back(wmt19_ports, monkeypatch):
    text = "a cat on a mat"
    assert [bool(reply) for reply in translate(wmt19_ports, "float32", ["", text], "de", "en")] == [
        False,
        True,
    ]
    keep_going(monkeypatch, transformers.FSMTForConditionalGeneration)
    assert translate(wmt19_ports, "float32", [text], "en", "de") == [""]
