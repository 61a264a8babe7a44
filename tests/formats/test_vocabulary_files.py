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
café mug;cup, beaker;Round, with a handle.;my photos\\a.jpg;1;2;\uff13\uff10\uff0c\uff15;40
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
    (tmp_path / "empty").mkdir()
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
        ("v.yaml", "classes: [mug]\nexamples: [my photos/a.jpg]", "`examples` belongs under a class"),
        ("v.yaml", "name: mug\nsynonyms: [cup]", "`synonyms` belongs under a class"),
        ("v.yaml", "classes: [mug]\ncup: {synonyms: [beaker]}", "`cup` is beside `classes`"),
        ("v.yaml", "- {name: mug, category: kitchen}", "`name` and `category` each give one"),
        ("v.yaml", "mug: {examples: empty}", "no photo is in"),
        ("v.json", '["mug \\ud83c"]', "not valid YAML"),
        ("v.csv", 'name,description\nmug,Tall.\n"12 inch pizza,Round.\ncup,Low.\n', "line 3 opens a quote"),
        ("v.csv", 'name,description\npizza,"Round.\nmug,"A cup."\n', "line 2 opens a quote"),
        ("v.csv", 'name,description\n"pizza,Round.\nruler 12",Flat.\n', "line 2 opens a quote"),
        ("v.csv", 'name;description\nmug;Tall.\n"pizza;Round.', "line 3 opens a quote"),
        ("v.csv", 'mug\n"pizza\ncup', "line 2 opens a quote"),
        ("v.csv", "box,carton\nlabel,sticker", "no header row"),
        ("v.csv", "name,image\nmug,~nobody.jpg", r"line 2: the example .*~nobody\.jpg is not a file"),
        ("v.csv", "name,image\nmug," + "a" * 300, "is not a file"),
        ("v.csv", "name,image,box 1,box 2\nmug,my photos/a.jpg,1 1 9 9,2 2 9 9", "several boxes"),
        ("v.yaml", "[" * 5000, "not valid YAML"),
        ("v.xlsx", "", "save the sheet as CSV"),
        pytest.param("v.txt", "a" * 5_000_001, "larger than the limit of 5 MB", id="large"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_names_the_file_and_the_cause(read, name, text, message):
    with pytest.raises(VocalError, match=f"{name}: .*{message}"):
        read(name, text)


@pytest.mark.parametrize(
    ("name", "text", "names", "warning"),
    [
        ("v.csv", "category,name\nkitchen,mug\nkitchen,pan", ["mug", "pan"], "skipped the columns category"),
        ("v.csv", "Category;Label\nkitchen;mug\nkitchen;pan", ["mug", "pan"], "skipped the columns Category"),
        ("v.csv", "class,label\n0,mug\n1,pan", ["mug", "pan"], "skipped the columns class"),
        ("v.csv", "id,name,notes\n1,mug,for example an image\n2,label,", ["mug", "label"], "id, notes"),
        ("v.csv", "box\npallet\nlabel\nbarcode", ["box", "pallet", "label", "barcode"], ""),
        ("v.csv", "date\nname\nsignature", ["date", "name", "signature"], ""),
        ("v.csv", "label\nbox\nlabel", ["box", "label"], "not classes: label"),
        ("v.csv", "My classes\n\nName\nmug", ["mug"], "not classes: My classes"),
        ("v.csv", "Classes\nname,synonyms\nmug,cup", ["mug"], ""),
        ("v.csv", "name\nimage\nexample", ["image", "example"], ""),
        ("v.csv", 'name,description\npizza 12","Round,\nand flat." \nmug,', ['pizza 12"', "mug"], ""),
        (
            "v.txt",
            'pizza 12"\n"mug"\nred_blood_cell\nRed blood cell',
            ['pizza 12"', "mug", "red_blood_cell"],
            "",
        ),
        ("v.csv", "sep=,\nname\n\x1b[32mmug\x1b[0m\npan\x00", ["mug", "pan"], ""),
        ("v.txt", "K: white king\nk: black king", ["K", "k"], ""),
        ("v.json", '[\n\t"mug \\ud83c\\udf75",\n\t7\n]', ["mug 🍵", "7"], ""),
        ("v.json", '[{"label": "mug"}, {"label": "pan"}]', ["mug", "pan"], ""),
        ("v.yaml", "- label: sticker\n- box", ["label", "box"], ""),
        ("v.yaml", "path: .\ntrain: images\nnc: 2\nnames: {0: mug, 1: pan}", ["mug", "pan"], ""),
        ("v.yaml", "description: Mine\nclasses: [mug]", ["mug"], "skipped the keys description"),
    ],
)
def test_no_class_is_lost_without_a_word(read, capsys, name, text, names, warning):
    assert [given.name for given in read(name, text)] == names
    said = capsys.readouterr().err
    assert warning in said if warning else not said


@pytest.mark.parametrize(
    "text",
    [
        "mug: {description: Tall., descriptions: [Round.], "
        "image: my photos/a.jpg, examples: [my photos/b.jpg]}",
        "classes: [mug]\nexamples: {mug: my photos}\ndescriptions: {Mug: [Tall., Round.]}",
    ],
)
def test_keys_of_one_meaning_add_up(read, tmp_path, text):
    examples = [Example(tmp_path / "my photos" / name) for name in ("a.jpg", "b.jpg")]
    assert read("v.yaml", text) == [GivenClass("mug", [], ["Tall.", "Round."], examples)]


def test_tensorflows_table_gives_boxed_examples(read, tmp_path):
    text = "filename,width,height,class,xmin,ymin,xmax,ymax\nmy photos/a.jpg,50,50,mug,1,2,30,40"
    assert read("v.csv", text) == [
        GivenClass("mug", examples=[Example(tmp_path / "my photos/a.jpg", [1, 2, 30, 40])])
    ]


def test_a_tilde_is_the_home_folder_only_before_a_slash(read, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "my photos"))
    Image.new("RGB", (9, 9)).save(tmp_path / "~mug.jpg")
    (mug,) = read("v.csv", "name,image\nmug,~mug.jpg\nmug,~/a.jpg")
    assert mug.examples == [Example(tmp_path / "~mug.jpg"), Example(tmp_path / "my photos/a.jpg")]


def test_a_folder_of_examples_gives_its_heic_photos_and_names_what_it_skips(read, tmp_path, capsys):
    Image.new("RGB", (16, 16)).save(tmp_path / "empty/phone.HEIC")
    (tmp_path / "empty/camera.CR2").touch()
    assert read("v.yaml", "mug: {examples: empty}")[0].examples == [Example(tmp_path / "empty/phone.HEIC")]
    assert "camera.CR2" in capsys.readouterr().err


def names_in(tmp_path, text, file="list.txt"):
    (tmp_path / file).write_text(text, "utf-8")
    return [(given.name, *given.synonyms) for given in read_vocabulary(tmp_path / file)]


@pytest.mark.parametrize(
    "mark",
    [
        "{}. ",
        "{}.",
        "{}) ",
        "({}) ",
        "[{}] ",
        "{} - ",
        "{}\u3001",
        "{} ",
        "{}: ",
        "{}\t",
        "{},",
        "{0} 00{0}.",
        "- ",
    ],
)
@pytest.mark.parametrize("numbers", [(0, 1, 2), (1, 2, 13), (9, 10, 11)])
def test_a_lists_numbers_are_no_part_of_the_names(tmp_path, mark, numbers):
    lines = [mark.format(n) + line for n, line in zip(numbers, ["mug: cup", "pen", "USB 3 hub"], strict=True)]
    assert names_in(tmp_path, "\n".join(lines)) == [("mug", "cup"), ("pen",), ("USB 3 hub",)]


def test_a_numbered_column(tmp_path):
    assert names_in(tmp_path, "1. mug\n2. 7 up", "list.csv") == [("mug",), ("7 up",)]


@pytest.mark.parametrize(
    "names",
    [
        ["1 euro", "2 euro"],
        ["10 mm bolt", "12 mm nut"],
        ["1.5 l bottle", "2.5 l can"],
        ["1", "2"],
        ["1 up", "pen"],
    ],
)
def test_a_number_that_belongs_to_a_name_stays(tmp_path, names):
    assert names_in(tmp_path, "\n".join(names)) == [(name,) for name in names]


def test_quotes_keep_a_number_as_the_name(tmp_path):
    assert names_in(tmp_path, '"0": zero\n"1": one') == [("0", "zero"), ("1", "one")]
