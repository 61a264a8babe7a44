// The open photo: its boxes and suggestions, which of them is selected, and the answers about them.

import { $, make, toast } from "./dom.js";
import { app, changed, classOf, inTurn, onChange, request, thresholdOf, written } from "./server.js";

// A selected suggestion is `offered` if the page moved on to it by itself. Then it takes only a yes or a no.
export const open = { index: 0, data: null, selected: null, offered: false, draft: null };
let loaded = null;
let loading = false;
let writes = 0;
let selections = 0;
let pictures = 0;

const keyOf = (item) => (item.id ? `box ${item.id}` : `${item.class} ${item.box}`);

// Confirmed and refused boxes, then the suggestions above the threshold, best first.
export function items() {
  const suggested = (open.data?.suggestions ?? []).filter((item) => item.score > thresholdOf(item.class));
  return [...(open.data?.boxes ?? []), ...suggested].filter((item) => classOf(item.class));
}

export const suggestions = () => items().filter((item) => item.score != null);
export const isSelected = (item) => open.selected != null && keyOf(item) === keyOf(open.selected);

export const chosen = () => (open.offered || !open.data ? null : open.selected);

export function select(item, offered = false) {
  selections += 1;
  Object.assign(open, { selected: item ?? null, offered });
  changed();
}

// A new element, or the old photo would show under the new boxes while this one loads.
// A new address too, or the browser might reuse the picture of a photo that has been replaced.
function loadPicture() {
  pictures += 1;
  $("#picture").replaceWith(make("img", { id: "picture", alt: "", hidden: "", src: `api/photos/${open.index}/picture?visit=${pictures}` }));
}

export function openPhoto(index, selected = null) {
  index = Math.min(Math.max(index, 0), app.names.length - 1);
  if (index !== open.index || !$("#picture").src) {
    Object.assign(open, { index, data: null, draft: null });
    loadPicture();
  }
  loaded = null;
  app.view = "photos";
  select((selected?.id && open.data?.boxes.find((item) => item.id === selected.id)) || selected);
}

export const sameSize = (a, b) => String(a) === String(b);

export function overlap([a, b, c, d], [e, f, g, h]) {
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
  if (!data) return void setTimeout(changed, 1000);
  if (index === open.index && writes === writesBefore) {
    if (open.data && !sameSize(open.data.size, data.size)) {
      Object.assign(open, { data: null, selected: null, draft: null });
      loadPicture();
    }
    const waiting = data.suggestions == null;
    const saved = structuredClone({ boxes: data.boxes, complete: data.complete });
    open.data = { ...data, saved, waiting, suggestions: data.suggestions ?? (data.complete ? [] : open.data?.suggestions) };
    loaded = wanted;
    keepSelection();
  }
  changed();
});

// The page shows an edit at once, and the server's word replaces it. A failure takes it back.
function send(path, method, body, onSaved = () => null) {
  writes += 1;
  if (open.data) open.data.current = false;
  const done = inTurn(() => request(path, method, body).then(onSaved));
  changed();
  return done.catch((error) => {
    if (open.data?.saved) Object.assign(open, { data: { ...open.data, ...structuredClone(open.data.saved) }, selected: null });
    changed();
    throw error;
  });
}

export async function answer(list, yes, classId = null) {
  const said = list.map((item) => ({ photo: open.index, size: open.data.size, class: classId ?? item.class, box: item.box, yes }));
  const gone = new Set(list.map(keyOf));
  open.data.suggestions = open.data.suggestions?.filter((item) => !gone.has(keyOf(item)));
  open.data.boxes.push(...said);
  await send("boxes", "POST", said, ({ boxes }) => said.forEach((item, i) => (item.id = boxes[i])));
  return said;
}

// A new box is not selected, so that the next key or drag cannot change it.
export const draw = (box, classId) => answer([{ box }], true, classId);

// To correct a suggestion is to say yes. It stays selected, for its other edges.
export async function correct(item, box) {
  open.data.suggestions = open.data.suggestions?.filter((other) => keyOf(other) !== keyOf(item));
  open.selected = null;
  const before = selections;
  const [saved] = await draw(box, item.class);
  if (selections === before) select(saved);
}

export function edit(item, values) {
  for (const shown of [item, ...open.data.boxes.filter((box) => box.id === item.id)]) Object.assign(shown, values);
  return send(`boxes/${item.id}`, "PATCH", values);
}

export function selectNext({ offered = false }) {
  const listed = suggestions();
  if (!listed.length) toast("No suggestion is left here. A lower threshold shows more.");
  select(listed[(listed.findIndex(isSelected) + 1) % listed.length], offered);
}

export function say(yes, classId = null) {
  const item = open.selected;
  if (!open.data) return null;
  if (!item) return selectNext({ offered: true });
  if (item.id) return edit(item, { yes, class: classId ?? item.class });
  const others = suggestions().filter((other) => !isSelected(other));
  Object.assign(open, { selected: others.find((other) => other.score <= item.score) ?? others[0] ?? null, offered: true });
  return answer([item], yes, classId);
}

export function remove() {
  const item = chosen();
  if (!item?.id) return item && say(false);
  open.data.boxes = open.data.boxes.filter((box) => box.id !== item.id);
  open.selected = null;
  return send(`boxes/${item.id}`, "DELETE");
}

export function acceptAll() {
  open.selected = null;
  return suggestions().length && answer(suggestions(), true);
}

// Scales the answers that are set aside, or forgets them.
export const mend = (method) => send(`photos/${open.index}/aside`, method, { size: open.data.size });

export async function toggleComplete() {
  if (!open.data?.size) return;
  const [complete, left] = [!open.data.complete, suggestions().length];
  open.data.complete = complete;
  await send(`photos/${open.index}/complete`, "PUT", { complete, size: open.data.size });
  if (complete && left) toast("The suggestions that were left now count as background. Z undoes that.");
}
