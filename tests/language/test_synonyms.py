"""Synonym lists, sets, enrichment and the figures about them."""

from dataclasses import replace

import polars as pl
import pytest
import torch

from tests.servers import chat_server, completion
from tests.vectors import Space
from vocal.bank.align import BankBuilder
from vocal.classes import ObjectClass
from vocal.formats.datasets.coco_mini import read_coco_mini
from vocal.language.mentions import find_mentions, synonym_shares
from vocal.language.other_names import listed_names, with_model_synonyms
from vocal.language.synonyms import synonym_wordings, with_held_out, with_synonym_file
from vocal.params import AlignParams, DescribeParams
from vocal.report.metrics import accuracy_metrics, class_metrics, with_classes
from vocal.report.words import failing_words_table
from vocal.support.errors import VocalError

CLASSES = [
    ObjectClass("set", "couch", "base", ("sofa", "settee")),
    ObjectClass("set", "dog", "novel", ("hound",)),
    ObjectClass("set", "hot dog", "base"),
]


@pytest.mark.parametrize(
    "text",
    [
        "couch, divan, day bed\n",
        "\ufeffMy synonyms\r\nname;synonym\r\n\r\nCOUCH;divan;day bed;;\r\n",
        '"Couch"\t"divan, day_bed"\tcouch\n',
        "couch: divan\ncouch: day bed, divan\n",
        'id,Synonyms,Name,notes\n1,"divan, day bed",couch,"soft, long"\n,,,\n',
    ],
)
def test_a_list_as_people_save_it(tmp_path, text):
    (path := tmp_path / "list.txt").write_text(text)
    assert [entry.synonyms for entry in with_synonym_file(CLASSES, path)] == [("divan", "day bed"), (), ()]


def test_an_unclosed_quote_swallows_no_row(tmp_path):
    (path := tmp_path / "list.csv").write_text('name,synonyms\ncouch,"divan\nhot dog,frank\n')
    with pytest.raises(VocalError, match="line 3"):
        with_synonym_file(CLASSES, path)


def test_names_that_differ_in_case_keep_their_own_synonyms(tmp_path):
    (path := tmp_path / "list.txt").write_text("K, white king\nk, black king")
    found = with_synonym_file([ObjectClass("chess", name, "base") for name in "Kk"], path)
    assert [entry.synonyms for entry in found] == [("white king",), ("black king",)]


def test_a_list_about_other_classes_is_refused(tmp_path):
    (path := tmp_path / "list.txt").write_text("mug, cup")
    with pytest.raises(VocalError, match="no line starts with a class name"):
        with_synonym_file(CLASSES, path)


def test_the_papers_list(shared):
    classes = read_coco_mini(shared / "data/coco-mini").vocabulary
    listed = {
        c.name: c.synonyms for c in with_synonym_file(classes, shared / "data/vocabulary/coco_synonyms.txt")
    }
    assert sum(map(bool, listed.values())) == 44  # as the paper counts
    assert listed["bicycle"] == ("bike", "unicycle", "minibike", "trike")


def test_sets_use_every_synonym_and_held_out_sets_only_unseen_ones():
    vocabulary = with_held_out(CLASSES, 0.5, 0)
    assert [len(entry.held_out) for entry in vocabulary] == [1, 1, 0]
    wordings = synonym_wordings(vocabulary, 5, 0)
    assert {tuple(wordings[f"set0{n}"]) for n in range(1, 6)} == {
        (w, "hound", "hot dog") for w in ("sofa", "settee")
    }
    assert {wordings[f"held0{n}"][0] for n in range(1, 6)} == set(vocabulary[0].held_out)
    assert not set(vocabulary[0].held_out) & set(vocabulary[0].enriching_words)
    assert synonym_wordings(vocabulary[:1], 5, 0)["set03"] == wordings["set03"][:1]


def test_the_language_model_names_only_classes_that_have_no_synonym():
    with chat_server(lambda *_: completion('Sure: 1. "Frankfurter", a dog, or the wiener (US).')) as (
        url,
        asked,
    ):
        found = with_model_synonyms(CLASSES, DescribeParams(backend="openai", base_url=url), "auto")
    assert [entry.synonyms for entry in found] == [("sofa", "settee"), ("hound",), ("frankfurter", "wiener")]
    assert len(asked) == 1
    assert listed_names("I am sorry but I cannot help with that.") == []


def test_under_a_synonym_a_class_is_built_from_that_word_alone():
    space = Space()
    words = [entry.synonyms[1] for entry in space.vocabulary]
    bank = BankBuilder(space.vocabulary, space.embeddings, space.aggregator).build(0.5, AlignParams(), words)
    expected = torch.stack([space.embeddings.prompts[word].mean(0) for word in words])
    for name in ("text", "name", "text_elements", "multimodal"):
        torch.testing.assert_close(bank.classifiers[name].text, expected)


@pytest.mark.parametrize(
    ("strategy", "order"),
    [("names", "nnnn"), ("enriched", "eeee"), ("curriculum", "nnee"), ("anti_curriculum", "eenn")],
)
def test_a_strategy_orders_the_name_and_its_mean_with_the_seen_synonyms(strategy, order):
    space = Space()
    name, seen = (space.embeddings.prompts[word] for word in ("name 0", "seen 0"))
    expected = {"n": name.mean(0), "e": torch.cat([name, seen]).mean(0)}
    for step, letter in enumerate(order):
        torch.testing.assert_close(space.curriculum(strategy, "name").at(step, 4).text[0], expected[letter])


def test_sampling_draws_names_and_seen_synonyms_but_none_that_is_held_out():
    space = Space()
    curriculum, prompts = space.curriculum("sampled", "name"), space.embeddings.prompts
    drawn = [curriculum.at(step, 30).text[0] for step in range(30)]
    assert {word for word in prompts for row in drawn if row.allclose(prompts[word].mean(0))} == {
        "name 0",
        "seen 0",
    }


def test_mentions_are_counted_on_the_same_photos_before_and_after():
    rows = [
        (1, "Two dogs on a couch.", None),
        (1, "Two hounds on a couch.", "de"),
        (2, "Hot dogs on sofas.", None),
        (3, "A pet.", None),
        (3, "A dog.", "de"),
    ]
    mentions = find_mentions(pl.DataFrame(rows, ["image_id", "text", "pivot"], orient="row"), CLASSES)
    assert mentions["word"].to_list() == ["dog", "couch", "hound", "couch", "hot dog", "sofa"]
    assert synonym_shares(mentions, CLASSES) == {"before": 0.25, "after": 0.3333, "de": 0.5}


def test_figures_cover_only_the_classes_that_a_kind_of_set_renames():
    vocabulary = [CLASSES[0], replace(CLASSES[1], held_out=("hound",)), CLASSES[2]]
    tested = {
        "names": {"couch": 60, "dog": 80, "hot dog": 1},
        "set01": {"sofa": 50, "hound": 30, "hot dog": 2},
        "set02": {"settee": 10, "hound": 30, "hot dog": 3},
        "held01": {"couch": 61, "hound": 30, "hot dog": 4},
    }
    rows = [
        {"classifier": "text", "wording": wording, "shape": "box", "class_id": i}
        | dict.fromkeys(["AP", "AP50", "AP75"], float(value))
        for wording, words in tested.items()
        for i, value in enumerate(words.values())
    ]
    table = with_classes(
        pl.DataFrame(rows), vocabulary, {wording: list(words) for wording, words in tested.items()}
    )
    figures = accuracy_metrics(table, vocabulary, ["text", "vision"])["set"]
    assert figures["text"]["synonyms"] == {"names": 70, "mean": 30, "std": 10, "avg": 43.33}
    assert figures["text"]["held_out_synonyms"] == {"names": 80, "mean": 30, "std": 0, "avg": 55}
    assert set(figures["vision"]["synonyms"].values()) == {None}
    failing = failing_words_table([class_metrics(table, ["text"])["text"]])
    assert failing.splitlines()[2:] == ["| couch | 60.0 | settee (10.0) |", "| dog | 80.0 | hound (30.0) |"]
