// The open photo: its boxes and suggestions, which of them is selected, and the answers about them.

import { $, make, toast } from "./dom.js";
import { app, changed, classOf, onChange, request, write, written } from "./server.js";

export const open = { index: 0, data: null, selected: null, draft: null };
let loaded = null;
let loading = false;
let writes = 0;

const keyOf = (item) => (item.id ? `box ${item.id}` : `${item.class} ${item.box}`);

// Confirmed and refused boxes, then the suggestions above the threshold, best first.
export function items() {
  const suggested = (open.data?.suggestions ?? []).filter((item) => item.score > app.threshold);
  return [...(open.data?.boxes ?? []), ...suggested].filter((item) => classOf(item.class));
}

export const suggestions = () => items().filter((item) => item.score != null);
export const isSelected = (item) => open.selected != null && keyOf(item) === keyOf(open.selected);

export function select(item) {
  open.selected = item ?? null;
  changed();
}

export function openPhoto(index, selected = null) {
  index = Math.min(Math.max(index, 0), app.names.length - 1);
  if (index !== open.index || !$("#picture").src) {
    Object.assign(open, { index, data: null, draft: null });
    // A new element, or the old photo would show under the new boxes while this one loads.
    $("#picture").replaceWith(make("img", { id: "picture", alt: "", hidden: "", src: `api/photos/${index}/picture` }));
    history.replaceState(null, "", `#${index + 1}`);
    loaded = null;
  }
  app.view = "photos";
  select(open.data?.boxes.find((item) => item.id === selected?.id) ?? selected);
}

function overlap([a, b, c, d], [e, f, g, h]) {
  const shared = Math.max(0, Math.min(c, g) - Math.max(a, e)) * Math.max(0, Math.min(d, h) - Math.max(b, f));
  return shared / ((c - a) * (d - b) + (g - e) * (h - f) - shared);
}

// A new fit shifts a suggestion a little. If it drops the selected one, that stays until it is answered.
function keepSelection() {
  const old = open.selected;
  if (old?.id) open.selected = open.data.boxes.find((item) => item.id === old.id) ?? null;
  else if (old) {
    const same = (item) => item.class === old.class && overlap(item.box, old.box) > 0.7;
    const gone = open.data.complete || !classOf(old.class) || open.data.boxes.some(same);
    open.selected = gone ? null : (suggestions().find(same) ?? old);
  }
}

onChange(async function load() {
  const wanted = `${open.index} ${app.state.turn} ${writes}`;
  if (loading || loaded === wanted || app.view !== "photos") return;
  const [index, writesBefore] = [open.index, writes];
  loading = true;
  await written();
  const data = await request(`photos/${index}`).catch(() => null);
  loading = false;
  if (!data) return;
  if (index === open.index && writes === writesBefore) {
    const waiting = data.suggestions == null;
    const saved = structuredClone({ boxes: data.boxes, complete: data.complete });
    open.data = { ...data, saved, waiting, suggestions: data.suggestions ?? (data.complete ? [] : open.data?.suggestions) };
    loaded = wanted;
    keepSelection();
  }
  changed();
});

// The page shows an edit at once, and the server's word replaces it. A failure takes it back.
function send(path, method, body) {
  writes += 1;
  if (open.data) open.data.current = false;
  const done = write(path, method, body);
  changed();
  return done.catch((error) => {
    if (open.data?.saved) Object.assign(open, { data: { ...open.data, ...structuredClone(open.data.saved) }, selected: null });
    changed();
    throw error;
  });
}

export async function answer(list, yes, classId = null) {
  const said = list.map((item) => ({ photo: open.index, class: classId ?? item.class, box: item.box, yes }));
  const gone = new Set(list.map(keyOf));
  open.data.suggestions = open.data.suggestions?.filter((item) => !gone.has(keyOf(item)));
  open.data.boxes.push(...said);
  return send("boxes", "POST", said);
}

export async function draw(box, classId) {
  const index = open.index;
  const { boxes } = await answer([{ box }], true, classId);
  if (index === open.index && boxes.length && !open.selected) select({ id: boxes[0], class: classId, box, yes: true });
}

export function edit(item, values) {
  for (const shown of [item, ...open.data.boxes.filter((box) => box.id === item.id)]) Object.assign(shown, values);
  return send(`boxes/${item.id}`, "PATCH", values);
}

export function selectNext() {
  const listed = suggestions();
  if (!listed.length) toast("No suggestion is left here. A lower threshold shows more.");
  select(listed[(listed.findIndex(isSelected) + 1) % listed.length]);
}

export function say(yes, classId = null) {
  const item = open.selected;
  if (!item) return selectNext();
  if (item.id) return edit(item, { yes, class: classId ?? item.class });
  const others = suggestions().filter((other) => !isSelected(other));
  open.selected = others.find((other) => other.score <= item.score) ?? others[0] ?? null;
  return answer([item], yes, classId);
}

export function remove() {
  const item = open.selected;
  if (!item?.id) return item && say(false);
  open.data.boxes = open.data.boxes.filter((box) => box.id !== item.id);
  open.selected = null;
  return send(`boxes/${item.id}`, "DELETE");
}

export function acceptAll() {
  open.selected = null;
  return suggestions().length && answer(suggestions(), true);
}

export async function toggleComplete() {
  if (!open.data?.size) return;
  const [complete, left] = [!open.data.complete, suggestions().length];
  open.data.complete = complete;
  await send(`photos/${open.index}/complete`, "PUT", { complete });
  if (complete && left) toast("The suggestions that were left now count as background. Z undoes that.");
}
