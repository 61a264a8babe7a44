import json

import polars as pl
import pytest

from vocal.classes import ObjectClass
from vocal.formats.datasets.coco_format import Category
from vocal.formats.datasets.lvis import lvis_class
from vocal.formats.datasets.tables import CAPTIONS
from vocal.language.backtranslate import backtranslate
from vocal.language.describe import DESCRIPTIONS, describe
from vocal.language.description_file import read_descriptions
from vocal.language.elements import split_elements
from vocal.language.mentions import find_mentions
from vocal.language.translators import translate
from vocal.params import BacktranslateParams, DescribeParams
from vocal.support.errors import VocalError
from vocal.support.files import read_json

DESCRIBED = pl.DataFrame([(0, "A cat with fur.", ["A cat", "fur"])], schema=DESCRIPTIONS, orient="row")


def tagging(texts, source, target):
    return [f"{text} {source}>{target}" for text in texts]


@pytest.mark.parametrize(
    ("description", "elements"),
    [
        (
            "A zebra is a horse with black and white stripes, and a short mane.",
            ["A zebra is a horse", "black and white stripes", "a short mane"],
        ),
        ("It is 1.5 m long; it has wheels.", ["It is 1.5 m long", "it has wheels"]),
        ("...", [".."]),
        ("", [""]),
    ],
)
def test_elements(description, elements):
    assert split_elements(description) == elements


def test_a_seeded_capped_share_of_captions_is_paraphrased_and_all_originals_stay():
    captions = pl.DataFrame([(i, f"photo {i}") for i in range(50)], schema=CAPTIONS, orient="row")
    params = BacktranslateParams(model="m", pivots=["de", "ru"], share=0.5, limit=10)
    found, descriptions = backtranslate(captions, DESCRIBED, params, tagging, 0)
    assert found.filter(pl.col("pivot").is_null()).drop("pivot").equals(captions)
    german, russian = found.filter(pivot="de"), found.filter(pivot="ru")
    assert german["text"].to_list() == [f"photo {i} en>de de>en" for i in russian["image_id"]]
    assert (len(german), len(descriptions)) == (10, 1)
    assert backtranslate(captions, DESCRIBED, params, tagging, 0)[0].equals(found)
    assert not backtranslate(captions, DESCRIBED, params, tagging, 1)[0].equals(found)


def test_without_captions_the_descriptions_are_paraphrased():
    _, found = backtranslate(CAPTIONS.to_frame(), DESCRIBED, BacktranslateParams(), tagging, 0)
    assert found["elements"].to_list() == [["A cat", "fur"], ["A cat", "fur", "en>de de>en"]]
    many = pl.concat([DESCRIBED] * 20)
    for share, limit, count in ((0.2, None, 4), (1, 7, 7), (1, None, 20)):
        params = BacktranslateParams(share=share, limit=limit)
        assert backtranslate(CAPTIONS.to_frame(), many, params, tagging, 0)[1]["pivot"].count() == count


def test_each_direction_has_its_own_wmt19_model(wmt19_ports):
    texts = ["a cat, on a mat.", "dogs", "a cat, on a mat."]
    german, russian = (translate(wmt19_ports, "float32", texts, "en", pivot) for pivot in ("de", "ru"))
    assert german[0] == german[2] != german[1]
    assert german != russian


def test_mentions_are_whole_words_and_plurals():
    vocabulary = [
        ObjectClass("d", "dog", "base", ("puppy",)),
        ObjectClass("d", "hot dog", "base"),
        ObjectClass("d", "person", "base", ("man",)),
        ObjectClass("d", "knife", "base"),
    ]
    texts = [
        "Two hot dogs.",
        "A hot-dog and a Dog's bowl",
        "PUPPIES, people and men",
        "dogma of a woman",
        "knives",
    ]
    captions = pl.DataFrame({"image_id": range(5), "text": texts, "pivot": None})
    assert find_mentions(captions, vocabulary).select("image_id", "word").rows() == [
        (0, "hot dog"),
        (1, "hot dog"),
        (1, "dog"),
        (2, "puppy"),
        (2, "person"),
        (2, "man"),
        (4, "knife"),
    ]


def test_the_file_comes_first_and_the_local_model_describes_the_rest(tmp_path, instruct_model):
    (tmp_path / "own.json").write_text(json.dumps({"Traffic_Light": "Three lamps."}), encoding="utf-8-sig")
    vocabulary = [ObjectClass("d", name, "base") for name in ("traffic light", "owl")]
    table = describe(vocabulary, DescribeParams(model=instruct_model, file=tmp_path / "own.json"), "float32")
    assert table.filter(class_id=0)["text"].to_list() == ["Three lamps."]
    assert [text[:7] for text in table.filter(class_id=1)["text"]] == ["An owl "] * 5


def test_a_word_with_two_senses_in_the_file_is_not_guessed(tmp_path):
    path = tmp_path / "senses.json"
    path.write_text(
        json.dumps({"bus_(vehicle)": ["Long."], "bow_(weapon)": ["Bent."], "bow_(ribbon)": ["Tied."]})
    )
    assert read_descriptions(path, [ObjectClass("d", name, "base") for name in ("bus", "bow")]) == {
        "bus": ["Long."]
    }
    with pytest.raises(VocalError, match="describes none of the classes"):
        read_descriptions(path, [ObjectClass("d", "cat", "base")])


def test_a_repeated_name_loses_no_sentence_and_letter_case_parts_two_classes(tmp_path):
    (path := tmp_path / "own.json").write_text('{"K": "White.", "k": ["Black."], "K": ["Crowned."]}')
    found = read_descriptions(path, [ObjectClass("chess", name, "base") for name in "Kk"])
    assert found == {"K": ["White.", "Crowned."], "k": ["Black."]}


def test_the_published_gpt3_file_describes_every_lvis_class(shared):
    vocabulary = list(
        map(lvis_class, read_json(shared / "data/lvis/lvis_v1_categories.json", list[Category]))
    )
    assert len(read_descriptions(shared / "data/vocabulary/lvis_gpt3_descriptions.json", vocabulary)) == 1203
