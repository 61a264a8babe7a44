import pytest

from vocal.language.colours import colour_wordings
from vocal.language.phrases import Phrase, read_phrase


@pytest.mark.parametrize(
    ("name", "subject", "conditions"),
    [
        ("person without a hard hat", "person", {"hard hat": False}),
        ("Person_with_no_helmet", "person", {"helmet": False}),
        ("person (no helmet)", "person", {"helmet": False}),
        ("a person who is not wearing a vest", "person", {"vest": False}),
        ("worker who doesn\u2019t wear gloves", "worker", {"gloves": False}),
        ("person with no clothing", "person", {"clothing": False}),
        ("bottle missing its cap", "bottle", {"cap": False}),
        ("person holding a phone", "person", {"phone": True}),
        ("person with a helmet and a vest", "person", {"helmet": True, "vest": True}),
        ("person with a helmet but no vest", "person", {"helmet": True, "vest": False}),
        ("person without a helmet or a vest", "person", {"helmet": False, "vest": False}),
        ("man with a black and white shirt", "man", {"black and white shirt": True}),
    ],
)
def test_a_phrase_is_an_object_and_what_lies_on_it(name, subject, conditions):
    assert read_phrase(name) == Phrase(subject, tuple(conditions.items()))


@pytest.mark.parametrize(
    "name",
    [
        *("Mug", "no entry", "No_Parking", "no dogs sign", "do not enter sign", "forget-me-not"),
        *(
            "non-stick pan",
            "missing hole",
            "laptop carrying case",
            "room no 5",
            "notebook",
            "salt and pepper",
        ),
    ],
)
def test_other_names_stay_whole(name):
    assert read_phrase(name) == Phrase(name)


@pytest.mark.parametrize(
    "name",
    [
        *("no helmet", "NO-Hardhat", "without_mask", "with mask", "not a cat", "non-helmet"),
        *(
            "dog that is not brown",
            "cars except taxis",
            "man with a hat or a cap",
            "man without hat and vest",
        ),
    ],
)
def test_a_phrase_that_no_search_can_check_is_not_read(name):
    assert read_phrase(name) is None


def test_a_colour_has_the_others_as_rivals_unless_it_names_a_kind():
    own, *rivals = colour_wordings("Dark Orange_vest")
    assert (own, len(rivals), "yellow vest" in rivals, own in rivals) == ("orange vest", 10, True, False)
    assert "grey car" not in colour_wordings("silver car")
    for name in ("orange", "orange juice", "white blood cells", "black and white cat", "redwood", "vest"):
        assert colour_wordings(name) == []
