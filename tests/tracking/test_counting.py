"""Lines, zones, and tracks that go behind something."""

import numpy as np
import pytest
import torch
from matplotlib.path import Path as Polygon
from PIL import Image, ImageDraw
from scipy.optimize import linear_sum_assignment
from torchvision.ops import box_iou

from vocal.formats.detections import Detection
from vocal.formats.video import Frame
from vocal.support.errors import VocalError
from vocal.tracking.boxes import assigned, iou, overlapping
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


def scene(boxes, lines=(), zones=(), rate=25, feet=False, score=0.8, finish=True):
    """`boxes` has one box or None for each frame of 640 x 360. A box is cut at the edges, as a detector's."""
    frames = []
    for number, box in enumerate(boxes):
        picture, found = Image.new("RGB", (640, 360), "grey"), []
        if box is not None:
            cut = np.clip(box, 0, [640, 360] * 2).astype(float)
            if np.prod(cut[2:] - cut[:2]) > 0.3 * (box[2] - box[0]) * (box[3] - box[1]):
                found.append(Detection("car", score(number) if callable(score) else score, tuple(cut)))
                ImageDraw.Draw(picture).rectangle(found[0].box, "red")
        frames.append((Frame(number, number / rate, picture), found))
    tracks = Tracks(rate, 0.25)
    counting = Counting(list(map(Line.parsed, lines)), list(map(Zone.parsed, zones)), feet)
    for tracked in tracks.follow(frames):
        counting.add(tracked)
    if finish:
        counting.finish()
    return tracks.counts.total(), counting


def drive(step, side=100, start=-130, axis=1):
    """Through the frame, and then an empty second."""
    places = np.arange(start, (640, 360)[axis] + 40, abs(step))[:: np.sign(step)]
    return [
        (150, at, 150 + side, at + side) if axis else (at, 150, at + side, 150 + side) for at in places
    ] + [None] * 25


@pytest.mark.parametrize(("step", "side", "depth"), [(8, 100, 40), (-3, 100, 4), (50, 30, 30), (-50, 30, 5)])
@pytest.mark.parametrize("start", [-130, -117, -104])
def test_a_zone_is_visited_however_thin_it_is_and_however_fast_the_object(step, side, depth, start):
    _, counting = scene(drive(step, side, start), zones=[f"0,160,640,160,640,{160 + depth},0,{160 + depth}"])
    (visit,) = counting.visits
    assert visit.left.time - visit.entered.time == pytest.approx(depth / abs(step) / 25, abs=0.041)


def test_an_object_that_wavers_in_a_thin_zone_visits_it_once():
    ys = [100, 140, 158, 163, 158, 166, 162, 157, 163, 200]
    assert len(counted([(100, y) for y in ys], zones=["0,160,640,160,640,165,0,165"]).visits) == 1


@pytest.mark.parametrize("feet", [False, True])
@pytest.mark.parametrize("step", [8, -8, 40])
@pytest.mark.parametrize(
    ("axis", "lines"), [(1, ["0,10,640,10", "0,355,640,355"]), (0, ["1%,0,1%,100%", "1,0,1,1"])]
)
def test_a_line_near_an_edge_is_crossed_coming_and_going(axis, lines, step, feet):
    objects, counting = scene(drive(step, axis=axis, start=-140), lines, feet=feet)
    way = [["right_to_left", "left_to_right"], ["bottom_to_top", "top_to_bottom"]][axis][step > 0]
    assert (objects, counting.totals) == (1, {(1, way): 1, (2, way): 1})


def test_going_along_an_edge_or_being_past_the_line_at_the_start_is_no_crossing():
    along = [None] * 3 + [(100 + 5 * i, 0, 160 + 5 * i, 60 + i % 3) for i in range(40)] + [None] * 50
    assert not scene(along, ["0,10,640,10"])[1].crossings
    assert not scene(drive(8, start=-10), ["0,10,640,10"])[1].crossings


def test_an_object_that_vanishes_just_past_a_line_is_counted_within_seconds():
    boxes = [(x, 100, x + 60, 160) for x in range(100, 298, 4)] + [None] * 75
    assert len(scene(boxes, ["320,0,320,360"], finish=False)[1].crossings) == 1


def test_feet_enter_a_zone_on_the_floor_that_the_centre_is_above():
    walk, floor = [(x, 80, x + 60, 330) for x in range(50, 500, 6)], ["200,300,400,300,400,360,200,360"]
    assert [len(scene(walk, zones=floor, feet=feet)[1].visits) for feet in (False, True)] == [0, 1]


def test_shares_of_the_frame_are_its_pixels():
    for text in ("0.25,0,.5,1", "25%,0,50%,100%", "160,0,320,360"):
        assert Line.parsed(text).in_pixels((640, 360)) == Line(((160, 0), (320, 360)))
    with pytest.raises(VocalError, match="cannot be"):
        Line.parsed("50%,0,50%,360")


PARKED = 200, 100, 320, 180
WIPE = [(200 + 15 * i, 100, 320, 180) for i in range(7)]  # something passes in front of it


@pytest.mark.parametrize("seconds", [4, 60])
@pytest.mark.parametrize("gradually", [False, True])
def test_a_parked_car_is_one_however_it_is_hidden(seconds, gradually):
    bared = [(200, 100, 230 + 15 * i, 180) for i in range(7)]
    boxes = [PARKED] * 25 + WIPE * gradually + [None] * 5 * seconds + bared * gradually + [PARKED] * 15
    objects, counting = scene(boxes, zones=["100,20,420,20,420,260,100,260"], rate=5)
    assert (objects, len(counting.visits)) == (1, 1)


def test_a_car_that_parks_where_another_has_driven_off_is_another():
    off = [(200 + 30 * i, 100, 320 + 30 * i, 180) for i in range(16)]
    assert scene([PARKED] * 15 + off + [None] * 25 + [PARKED] * 15, rate=5)[0] == 2


def test_a_faint_box_that_stands_still_is_no_object_but_one_that_moves_is():
    def faint(number):
        return 0.36 if number % 9 == 4 else 0.29

    flickering = ([PARKED] * 30 + [None] * 30) * 3
    assert [scene(flickering, score=score)[0] for score in (faint, 0.4)] == [0, 1]
    assert scene(drive(8), score=faint)[0] == 1


def test_two_who_meet_keep_their_ids_by_their_colours():
    def frame(number):
        picture, apart = Image.new("RGB", (640, 200), "grey"), 3 * abs(number - 30) + 2  # they turn back
        found = [ball(320 - apart, 100), ball(320 + apart, 110)]
        for one, colour in zip(found, ("red", "blue"), strict=True):
            ImageDraw.Draw(picture).rectangle(one.box, colour)
        return Frame(number, number / 25, picture), found

    assert list(Tracks(25, 0.25).follow(map(frame, range(60))))[-1].ids == [1, 2]


def test_each_class_starts_tracks_by_its_own_threshold():
    found = [ball(100, 100, 0.3), Detection("bat", 0.55, (300, 80, 340, 120))]
    tracks = Tracks(25, {"ball": 0.1, "bat": 0.5})
    list(tracks.follow((Frame(i, i / 25, BLANK), found) for i in range(20)))
    assert tracks.counts == {"ball": 1}


def test_pairs_and_their_assignment_agree_with_torchvision_and_scipy():
    corners = np.random.default_rng(0).uniform(0, 300, (2, 80, 2))
    one, other = np.concatenate([corners, corners + 30], 2)
    table = box_iou(torch.from_numpy(one), torch.from_numpy(other)).numpy()
    i, j = overlapping(one, other)
    gains = iou(one[i], other[j])
    assert gains == pytest.approx(table[table > 0])
    assert gains[assigned(i, j, gains)].sum() == pytest.approx(table[linear_sum_assignment(-table)].sum())
