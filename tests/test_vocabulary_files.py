import pytest
from PIL import Image

from vocal.classes import Example, GivenClass
from vocal.formats.vocabularies.read import read_vocabulary
from vocal.support.errors import VocalError

TABLE = """name,synonyms,description,image,box
café mug,"cup, beaker","Round, with a handle.",my photos/a.jpg,1 2 30.5 40
café mug,,,my photos/b.jpg,
no,,,,
"""
SPREADSHEET = """My classes;;;;;;;
;;;;;;;
Class;Synonyms;Description;Image;X1;Y1;X2;Y2
café mug;cup, beaker;Round, with a handle.;my photos\\a.jpg;1;2;30,5;40
;;;;;;;
Café Mug;;;my photos\\b.jpg;;;;
no;;;;;;;
"""
ENTRIES = """café mug:
  synonyms: [cup, beaker]
  descriptions: Round, with a handle.
  examples:
    - {image: my photos/a.jpg, box: [1, 2, 30.5, 40]}
    - my photos/b.jpg
no:
"""
LISTED = """classes:
  - Name: café mug
    Synonyms: cup, beaker
    Description: ["Round, with a handle."]
    Images: [{image: my photos/a.jpg, box: "1, 2, 30.5, 40"}, my photos/b.jpg]
  - no
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "my photos").mkdir()
    for name in ("a.jpg", "b.jpg"):
        Image.new("RGB", (50, 50)).save(tmp_path / "my photos" / name)

    def written(name, text, encoding="utf-8", newline="\n"):
        (tmp_path / name).write_text(text, encoding, newline=newline)
        return read_vocabulary(tmp_path / name)

    return written


@pytest.mark.parametrize("saved", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize(
    ("name", "text"), [("v.csv", TABLE), ("V.CSV", SPREADSHEET), ("v.yaml", ENTRIES), ("v.yml", LISTED)]
)
def test_every_form_gives_the_same_classes(read, tmp_path, name, text, saved):
    examples = [
        Example(tmp_path / "my photos/a.jpg", [1, 2, 30.5, 40]),
        Example(tmp_path / "my photos/b.jpg"),
    ]
    mug = GivenClass("café mug", ["cup", "beaker"], ["Round, with a handle."], examples)
    assert read(name, text, *saved) == [mug, GivenClass("no")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.csv", "name,negative image,box\nmug,my photos/a.jpg,1 2 30 40\nmug,my photos/b.jpg,"),
        (
            "v.csv",
            "Name;Counter-examples;x1;y1;x2;y2\nmug;my photos/a.jpg;1;2;30;40\nMug;my photos/b.jpg;;;;",
        ),
        ("v.yaml", "mug: {negatives: [{image: my photos/a.jpg, box: [1, 2, 30, 40]}, my photos/b.jpg]}"),
    ],
)
def test_negatives_are_boxes_or_whole_photos(read, tmp_path, name, text):
    negatives = [Example(tmp_path / "my photos/a.jpg", [1, 2, 30, 40]), Example(tmp_path / "my photos/b.jpg")]
    assert read(name, text) == [GivenClass("mug", negatives=negatives)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.txt", "# mine\n\n mug: cup, beaker \n007\n"),
        ("v.txt", "mug\tcup\tbeaker\n007\nMUG"),
        ("v.tsv", "name\tsynonym 1\tsynonym 2\nmug\tcup\tbeaker\n007\t\t\n"),
        ("v.csv", "sep=;\nname;synonyms\nmug;cup|beaker\n007\n"),
        ("v.txt", "```text\nmug: cup, beaker\n007\n```\n"),
        ("v.csv", "```csv\nname,synonyms\nmug,cup|beaker\n007,\n```"),
        ("v.yaml", "- mug: [cup, beaker]\n- 007\n"),
    ],
)
def test_names_and_synonyms(read, name, text):
    assert read(name, text) == [GivenClass("mug", ["cup", "beaker"]), GivenClass("007")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("v.txt", "\n", "names no class"),
        ("v.txt", "mug, stapler", "could be classes or synonyms"),
        ("v.csv", "mug,cup\ncat,kitten", "no header row"),
        ("v.csv", "name,synonyms\nmug,cup,beaker", "line 2 has more cells than the header"),
        ("v.csv", "name,image\nmug,lost.jpg", r"line 2: the example .*lost\.jpg is not a file"),
        ("v.csv", "name,image,box\nmug,my photos/a.jpg,30 30 10 10", "line 2: a box must be four numbers"),
        ("v.yaml", "mug: {synonims: [cup]}", "synonims is not a key"),
        ("v.yaml", "mug:\nnegatives: [my photos/a.jpg]", "`negatives` belongs under a class"),
        ("v.yaml", "classes: [mug]\nnegatives: my photos", "`negatives` belongs under a class"),
        ("v.yaml", "[" * 5000, "not valid YAML"),
        ("v.xlsx", "", "save the sheet as CSV"),
        pytest.param("v.txt", "a" * 5_000_001, "larger than the limit of 5 MB", id="large"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_names_the_file_and_the_cause(read, name, text, message):
    with pytest.raises(VocalError, match=f"{name}: .*{message}"):
        read(name, text)
