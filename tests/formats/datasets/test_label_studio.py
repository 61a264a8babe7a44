"""Label Studio's controls, each in its JSON and in its JSON-MIN."""

import json

import pytest

from tests.formats.datasets.files import BOX, OTHER_BOX, REGION, annotation, photos, task
from vocal.support.errors import VocalError

ONE = {"x": 40, "y": 40, "width": 20, "height": 20, "rotation": 0}
TWO = {"x": 15, "y": 15, "width": 10, "height": 10, "rotation": 0}
NUT = ("nut", *OTHER_BOX[1:])


def full(name, controls):
    values = [value for listed in controls.values() for value in listed]
    return task(name, annotation(*values), data={"image": name, "site": "north"})


def minimal(name, controls):
    def short(values):
        if not (key := next(iter(values[0].keys() & {"choices", "text"}), None)):
            return values
        answers = [value[key][0] if len(value[key]) == 1 else value for value in values]
        return answers[0] if len(answers) == 1 else answers

    answers = {key: short(values) for key, values in controls.items()}
    return {"image": name, "site": "north", "id": name, **answers, "annotator": "a@b", "annotation_id": 1}


def export(form, *annotations):
    tasks = [form(f"{number}.png", controls) for number, controls in enumerate(annotations)]
    return photos(*(f"{number}.png" for number in range(len(tasks)))) | {"p.json": json.dumps(tasks)}


def brush():
    """Rows 40 to 59 and columns 80 to 119 of 200 x 100, in runs whose length has 16 bits."""
    runs = [(40 * 200 + 80, 0), *[(40, 255), (160, 0)] * 20, (40 * 200 - 80, 0)]
    bits = f"{80_000:032b}{7:05b}{'1111' * 4}" + "".join(f"100{4 * n - 1:016b}{v:08b}" for n, v in runs)
    return {"format": "rle", "rle": [int(bits[i : i + 8].ljust(8, "0"), 2) for i in range(0, len(bits), 8)]}


both = pytest.mark.parametrize("form", [full, minimal])


@both
@pytest.mark.parametrize(
    "named",
    [
        lambda name: {"choices": [name]},
        lambda name: {"text": [name]},
        lambda name: {"labels": [name]},
        lambda name: {"taxonomy": [["part"], ["part", name]]},
    ],
)
def test_a_region_is_named_by_any_control(read, form, named):
    two = {"r": [ONE, TWO], "kind": [ONE | named("bolt"), TWO | named("nut")]}
    one = {"r": [ONE], "kind": [ONE | named("bolt")]}
    assert read(export(form, two, one, {})) == {"0.png": [BOX, NUT], "1.png": [BOX], "2.png": []}


@both
@pytest.mark.parametrize(
    "value",
    [
        {"choices": ["bolt"]},
        {"choices": ["bolt", "wet"]},
        {"choices": [["part", "bolt"]]},
        {"taxonomy": [["part", "bolt"]]},
        {"text": ["a bolt or two"]},
        {"x": 1, "y": 1, "width": 1},
        {"rle": [1, 2], "brushlabels": ["bolt"]},
        {"imageDataURL": "data:"},
    ],
)
def test_a_photo_with_a_label_but_no_box_is_no_negative(read, form, value):
    files = export(form, {"r": [REGION]}, {"kind": [value]})
    assert read(files, "may show an object: 1.png") == {"0.png": [BOX]}


@both
@pytest.mark.parametrize(
    "value",
    [
        brush() | {"brushlabels": ["bolt"]},
        {"vertices": [{"x": 40, "y": 40}, {"x": 60, "y": 50}, {"x": 50, "y": 60}], "closed": True}
        | {"vectorlabels": ["bolt"]},
    ],
)
def test_a_mask_or_a_closed_path_becomes_its_box(read, form, value):
    assert read(export(form, {"r": [value]})) == {"0.png": [BOX]}


@both
def test_a_choice_for_the_whole_photo_names_no_region(read, form):
    night, bolt = {"time": [{"choices": ["night"]}]}, {"choices": ["bolt"]}
    two = {"r": [ONE, TWO], "kind": [ONE | bolt, TWO | bolt]}
    files = export(form, two | night, {"r": [ONE], "kind": [ONE | bolt]} | night)
    assert read(files, "outline: night") == {"0.png": [BOX, OTHER_BOX], "1.png": [BOX]}


def test_where_json_min_does_not_tell_it_is_refused(read):
    controls = {"r": [ONE], "kind": [ONE | {"choices": ["bolt"]}], "time": [{"choices": ["night"]}]}
    with pytest.raises(VocalError, match="which of kind, time names the regions; export it as JSON"):
        read(export(minimal, controls))
