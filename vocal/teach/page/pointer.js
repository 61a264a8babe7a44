// The mouse on the photo: selecting, drawing, moving, resizing, zooming and panning.

import { askForName } from "./dialogs.js";
import { $, toast } from "./dom.js";
import { chosen, correct, draw, edit, items, open, select } from "./photo.js";
import { app } from "./server.js";
import { lens, render, toScreen, zoom } from "./stage.js";

const GRIP = 7, OUTER_GRIP = 3; // within an edge, and outside it
const SLIP = 10, SHORTEST_DRAG = 4; // how far a hand moves in a click, and the least for an edge or a side
const surface = $("#boxes");
export const held = { space: false };
let drag = null;
export const dragging = () => Boolean(drag && !drag.from);

function pointOf(event) {
  const { left, top } = surface.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

const inside = ([x, y], [x1, y1, x2, y2], margin) => x > x1 - margin && x < x2 + margin && y > y1 - margin && y < y2 + margin;
const area = ({ box: [x1, y1, x2, y2] }) => (x2 - x1) * (y2 - y1);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// An answer's edge comes first, since smaller suggestions may cover all of its inside. Then the smallest box.
function itemAt(point) {
  const under = items().filter((item) => (item.id || item.score) && inside(point, toScreen(item.box), OUTER_GRIP));
  under.sort((a, b) => area(a) - area(b));
  return under.find((item) => item.id && !inside(point, toScreen(item.box), -OUTER_GRIP)) ?? under[0];
}

// Which of the chosen box's x1, y1, x2 and y2 a drag from here would move: all of them from within.
function gripAt(point) {
  const box = chosen()?.box && toScreen(chosen().box);
  if (!box || !inside(point, box, OUTER_GRIP)) return null;
  const sides = box.map((edge, i) => (point[i % 2] - edge) * (i < 2 ? 1 : -1) < Math.min(GRIP, (box[2 + (i % 2)] - box[i % 2]) / 3));
  return sides.includes(true) ? sides : [true, true, true, true];
}

function cursorFor(sides) {
  if (held.space) return "grab";
  if (!sides) return "";
  return sides.every(Boolean) ? "move" : `${sides[1] ? "n" : sides[3] ? "s" : ""}${sides[0] ? "w" : sides[2] ? "e" : ""}-resize`;
}

const travelled = ({ start }, point) => Math.max(...point.map((value, i) => Math.abs(value - start[i])));
const resizing = ({ item, sides }) => item?.id && !sides.every(Boolean);

function dragged(point) {
  const { size } = open.data, { box, sides, start } = drag;
  let shift = point.map((value, i) => (value - start[i]) / lens.scale);
  if (sides.every(Boolean)) shift = shift.map((value, i) => clamp(value, -box[i], size[i] - box[i + 2]));
  const [a, b, c, d] = box.map((edge, i) => clamp(edge + (sides[i] ? shift[i % 2] : 0), 0, size[i % 2]));
  return [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
}

surface.addEventListener("pointerdown", (event) => {
  if (!open.data?.size) return;
  document.activeElement.blur();
  surface.setPointerCapture(event.pointerId);
  const start = pointOf(event), sides = gripAt(start), corner = start.map((value, i) => (value - (i ? lens.y : lens.x)) / lens.scale);
  if (event.button || held.space) drag = { start, from: [lens.x, lens.y] };
  else if (sides) drag = { start, sides, box: chosen().box, item: chosen() };
  else drag = { start, sides: [false, false, true, true], box: [...corner, ...corner] };
  drag.photo = open.index;
});

surface.addEventListener("pointermove", (event) => {
  const point = pointOf(event);
  if (drag?.photo !== open.index || !open.data) {
    drag = null;
    surface.style.cursor = cursorFor(gripAt(point));
    if (lens.hovered === itemAt(point)) return;
    lens.hovered = itemAt(point);
  } else if (drag.from) {
    [lens.x, lens.y] = point.map((value, i) => drag.from[i] + value - drag.start[i]);
  } else if (open.draft || travelled(drag, point) > (resizing(drag) ? SHORTEST_DRAG : SLIP)) {
    if (!drag.item && !open.draft) select(null);
    open.draft = { box: dragged(point) };
  }
  render();
});

surface.addEventListener("pointerup", async (event) => {
  const [done, box] = [drag, open.draft?.box];
  drag = null;
  if (!done || done.from || done.photo !== open.index) return;
  const big = box && [0, 1].every((i) => box[i + 2] - box[i] >= Math.max(1, SHORTEST_DRAG / lens.scale));
  const distance = travelled(done, pointOf(event));
  if (!box || (!done.item && (!big || distance <= SLIP))) {
    const clicked = itemAt(done.start);
    if (!clicked && distance > SHORTEST_DRAG) toast("That is too small for a box. Zoom in to draw a small one.");
    open.draft = null;
    return select(clicked);
  }
  const classId = big && !done.item ? (app.activeClass ?? (await askForName())) : null;
  open.draft = null;
  render();
  if (classId) await draw(box, classId);
  else if (big && done.item?.id) await edit(done.item, { box });
  else if (big && done.item) await correct(done.item, box);
});

export function cancelDrag() {
  drag = open.draft = null;
  render();
}

surface.addEventListener("pointercancel", cancelDrag);
surface.addEventListener("contextmenu", (event) => event.preventDefault());
surface.addEventListener("pointerleave", () => {
  lens.hovered = null;
  render();
});
surface.addEventListener("wheel", (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 5 : 1); // a pinch comes with ctrlKey
  if (!drag) zoom(Math.exp(-clamp(pixels, -150, 150) / 400), pointOf(event));
}, { passive: false });
