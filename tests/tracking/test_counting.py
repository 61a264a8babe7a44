"""Lines, zones, and tracks that go behind something."""

import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from PIL import Image, ImageDraw

from vocal.formats.detections import Detection
from vocal.formats.video import Frame
from vocal.support.errors import VocalError
from vocal.tracking.counting import Counting
from vocal.tracking.regions import Line, Zone
from vocal.tracking.tracks import Tracked, Tracks

BLANK = Image.new("RGB", (640, 480))


def ball(x, y, score=0.8):
    return Detection("ball", score, (x - 20, y - 20, x + 20, y + 20))


def counted(places, lines=(), zones=()):
    counting = Counting(list(map(Line.parsed, lines)), list(map(Zone.parsed, zones)))
    for number, place in enumerate(places):
        counting.add(Tracked(Frame(number, number / 10, BLANK), [ball(*place)], [1]))
    counting.finish()
    return counting


@pytest.mark.parametrize(
    ("line", "step", "direction"),
    [
        ("100,0,100,200", (9, 0), "left_to_right"),
        ("100,200,100,0", (9, 0), "left_to_right"),
        ("150,0,50,200", (-9, 2), "right_to_left"),
        ("0,100,200,100", (0, 9), "top_to_bottom"),
        ("(200, 150); (0, 50)", (0, -9), "bottom_to_top"),
        ("0,0,200,200", (-9, 9), "top_to_bottom"),
    ],
)
def test_a_crossing_has_its_direction_and_frame_whichever_end_comes_first(line, step, direction):
    (crossing,) = counted([100 + np.multiply(step, i - 5.5) for i in range(12)], [line]).crossings
    assert (crossing.direction, crossing.at.frame, crossing.at.time) == (direction, 6, 0.6)


@pytest.mark.parametrize(
    ("xs", "directions"),
    [
        ([50, 94, 106, 94, 106, 94, 106, 150], ["left_to_right"]),
        ([50, 94, 106, 94, 106, 94, 50], []),
        ([50, 100, 100, 150, 100, 50], ["left_to_right", "right_to_left"]),
        ([50, 94, 106], ["left_to_right"]),
    ],
)
def test_an_object_that_wavers_on_the_line_crosses_once(xs, directions):
    crossings = counted([(x, 100) for x in xs], ["100,0,100,200"]).crossings
    assert [one.direction for one in crossings] == directions


def test_passing_beyond_an_end_is_no_crossing():
    around_and_back = [(50, 300), (150, 300), (150, 100), (50, 100)]
    assert [one.direction for one in counted(around_and_back, ["100,0,100,200"]).crossings] == [
        "right_to_left"
    ]


def test_a_zone_gives_each_visit_and_leaves_the_last_open():
    xs = [150, 150, 250, 250, 196, 204, 150, 150, 150]
    visits = counted([(x, 100) for x in xs], zones=["100,0,200,0,200,200,100,200"]).visits
    assert [(v.entered.frame, v.left and v.left.frame, v.last_inside.frame) for v in visits] == [
        (0, 2, 1),
        (6, None, 8),
    ]


def test_inside_a_concave_zone_is_what_matplotlib_says():
    zone, points = (
        Zone.parsed("0,0,90,10,40,40,100,90,10,70"),
        np.random.default_rng(0).uniform(-10, 110, (300, 2)),
    )
    assert (zone.offsets(points)[0] > 0).tolist() == Polygon(zone.points).contains_points(points).tolist()


@pytest.mark.parametrize("text", ["", "1,2,3", "1,2,1,2", "a,b,c,d", "1,2,3,nan", "0,0,5,5,9,9"])
def test_a_wrong_line_or_zone_is_named(text):
    for kind in (Line, Zone):
        with pytest.raises(VocalError, match=f"--{kind.__name__.lower()} cannot be"):
            kind.parsed(text)


def ids_of(objects):
    """`objects` has None, or a colour with a detection, for each frame."""
    frames = []
    for number, one in enumerate(objects):
        picture = Image.new("RGB", (640, 200), "grey")
        if one:
            ImageDraw.Draw(picture).rectangle(one[1].box, one[0])
        frames.append((Frame(number, number / 25, picture), [one[1]] if one else []))
    return {track for tracked in Tracks(25, 0.25).follow(frames) for track in tracked.ids}


@pytest.mark.parametrize(
    ("colour", "shift", "ids"), [("red", 0, {1}), ("blue", 0, {1, 2}), ("red", 200, {1, 2})]
)
def test_a_hidden_object_is_known_again_by_its_colours_and_its_course(colour, shift, ids):
    before, after = [("red", ball(30 + 3 * i, 100)) for i in range(20)], range(65, 85)
    assert ids_of([*before, *[None] * 45, *((colour, ball(30 + 3 * i + shift, 100)) for i in after)]) == ids


def test_a_brief_weak_box_in_a_long_video_is_not_counted():
    assert ids_of([None] * 20 + [("red", ball(100, 100, 0.4))] * 3 + [None] * 20) == {None}
