// Drawing the open photo with its boxes and labels, at the present zoom.

import { $, fill, make, plural, show } from "./dom.js";
import { isSelected, items, open, sameSize, suggestions } from "./photo.js";
import { app, classOf, onChange } from "./server.js";

const LABEL_HEIGHT = 17, LONGEST_LABEL = 170, LABELS_SHARE = 0.1, MOST_ZOOM = 40;
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: "600 12px system-ui, sans-serif" });

export const lens = { scale: 1, x: 0, y: 0, fitted: true, photo: null, labels: true, hovered: null };
export const toScreen = (box) => box.map((value, i) => value * lens.scale + (i % 2 ? lens.y : lens.x));
export const kindOf = (item) => (item.score != null ? "suggested" : item.yes ? "confirmed" : "refused");

const room = () => [$("#stage").clientWidth, $("#stage").clientHeight];
const fittingScale = () => Math.min(...room().map((side, i) => Math.max(side - 12, 1) / open.data.size[i]));

export function zoom(factor, [x, y] = room().map((side) => side / 2)) {
  if (!open.data?.size) return;
  const scale = Math.min(lens.scale * factor, MOST_ZOOM * fittingScale());
  const grown = scale / lens.scale;
  Object.assign(lens, { scale, x: x - (x - lens.x) * grown, y: y - (y - lens.y) * grown, fitted: scale <= fittingScale() });
  render();
}

const steppedBoxes = () => app.stepped?.boxes.filter(({ photo, size }) => photo === open.index && sameSize(size, open.data.size)) ?? [];

function inSight({ box }) {
  const [x1, y1, x2, y2] = toScreen(box), [width, height] = room();
  return x2 > 0 && y2 > 0 && x1 < width && y1 < height;
}

let revealed = { stepped: null, selected: null };

// Once each, so that the user can still pan away from them.
function reveal() {
  const { stepped } = app, selected = open.selected?.box ? open.selected : null;
  if (stepped !== revealed.stepped && !steppedBoxes().every(inSight)) lens.fitted = true;
  if (selected && String(selected.box) !== revealed.selected && !inSight(selected)) {
    [lens.x, lens.y] = room().map((side, i) => (side - (selected.box[i] + selected.box[i + 2]) * lens.scale) / 2);
  }
  revealed = { stepped, selected: String(selected?.box) };
}

function place() {
  if (lens.photo !== open.index) Object.assign(lens, { photo: open.index, fitted: true });
  reveal();
  if (lens.fitted) lens.scale = fittingScale();
  const sides = open.data.size.map((side) => side * lens.scale);
  [lens.x, lens.y] = room().map((side, i) => {
    const spare = side - sides[i];
    return lens.fitted ? spare / 2 : Math.min(Math.max(i ? lens.y : lens.x, spare - side / 2), side / 2);
  });
  Object.assign($("#picture").style, { left: `${lens.x}px`, top: `${lens.y}px`, width: `${sides[0]}px`, height: `${sides[1]}px` });
}

function outline(item) {
  const [x1, y1, x2, y2] = toScreen(item.box);
  const shape = { x: x1, y: y1, width: x2 - x1, height: y2 - y1 };
  const corners = item.selected && !item.offered ? [[x1, y1], [x2, y1], [x1, y2], [x2, y2]] : [];
  return make(
    "g",
    { class: `${kindOf(item)}${item.selected ? " selected" : item.hovered ? " hovered" : ""}`, style: { "--colour": item.colour } },
    make("rect", { class: "shade", ...shape }),
    make("rect", { class: "edge", ...shape }),
    ...corners.map(([x, y]) => make("rect", { class: "handle", x: x - 4, y: y - 4, width: 8, height: 8 })),
  );
}

// An outline that is no answer: of a box that an undo has touched, or of one that is set aside.
function mark(kind, { box }, margin = 0) {
  const [x1, y1, x2, y2] = toScreen(box);
  return make("rect", { class: kind, x: x1 - margin, y: y1 - margin, width: x2 - x1 + 2 * margin, height: y2 - y1 + 2 * margin });
}

function offerToMend({ aside, size }) {
  $("#aside").hidden = !aside;
  if (!aside) return;
  const count = plural(aside.boxes.length + aside.complete, "answer");
  show($("#aside span"), `This photo was ${aside.size.join(" x ")} and is now ${size.join(" x ")}. Set aside: ${count}, outlined here as if scaled.`);
}

function inkFor(colour) {
  const [red, green, blue] = [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
  return 0.3 * red + 0.59 * green + 0.11 * blue > 140 ? "#000" : "#fff";
}

// A label goes where it touches its box and no other label. Those that find no room show on hovering.
function labels(shown) {
  const [width, height] = room(), taken = [], named = new Set();
  const first = shown.filter((item) => item.selected || item.hovered);
  const judged = shown.filter((item) => item.selected).map((item) => toScreen(item.box)); // it must stay in sight
  const rest = lens.labels ? shown.filter((item) => !first.includes(item) && kindOf(item) !== "refused") : [];
  const leaders = rest.filter((item) => !named.has(item.class) && named.add(item.class));
  const photoArea = Math.min(width * height, open.data.size[0] * open.data.size[1] * lens.scale ** 2);
  let budget = LABELS_SHARE * photoArea;
  return [...new Set([...first, ...leaders, ...rest])].flatMap((item) => {
    const [x1, y1, x2, y2] = toScreen(item.box), needed = first.includes(item) || leaders.includes(item);
    if (!item.name || x2 < 0 || y2 < 0 || x1 > width || y1 > height || (budget < 0 && !needed)) return [];
    const text = { suggested: `${item.name} ${item.score?.toFixed(2)}`, confirmed: item.name, refused: `not ${item.name}` }[kindOf(item)];
    const length = Math.min(Math.ceil(ruler.measureText(text).width) + 9, LONGEST_LABEL);
    if (!needed && length > 3 * (x2 - x1)) return []; // it would hide the neighbours
    const spots = [y1 - LABEL_HEIGHT - 1, y2 + 1, y1 + 1].flatMap((top) =>
      [x1 - 1, x2 - length + 1].map((left) => [Math.max(0, Math.min(left, width - length)), Math.max(0, Math.min(top, height - LABEL_HEIGHT))]),
    );
    const obstacles = item.selected ? taken : [...taken, ...judged];
    const spot = spots.find(([x, y]) => obstacles.every(([a, b, c, d]) => x > c || x + length < a || y > d || y + LABEL_HEIGHT < b));
    if (!spot) return [];
    taken.push([...spot, spot[0] + length, spot[1] + LABEL_HEIGHT]);
    budget -= length * LABEL_HEIGHT;
    const style = { left: `${spot[0]}px`, top: `${spot[1]}px`, width: `${length}px`, "--colour": item.colour, "--ink": inkFor(item.colour) };
    return [make("span", { class: kindOf(item), style }, text)];
  });
}

function controls(item) {
  const bar = $("#chosen");
  bar.hidden = !item || Boolean(open.draft);
  if (bar.hidden) return;
  const button = (action, text, key) => make("button", { "data-do": action, class: action }, `${text} `, make("kbd", {}, key));
  const options = app.state.classes.map(({ id, name }) => make("option", { value: id }, name));
  const buttons = {
    suggested: [button("yes", "Yes", "Y"), button("no", "No", "N")],
    confirmed: [button("remove", "Delete", "Del")],
    refused: [button("yes", "Yes", "Y"), button("remove", "Forget", "Del")],
  }[kindOf(item)];
  fill(bar, [make("select", { "aria-label": "Class" }, ...options), ...buttons]);
  if (document.activeElement !== bar.firstChild) bar.firstChild.value = item.class;
  const [x1, y1, x2, y2] = toScreen(item.box), [width, height] = room();
  const top = y2 + 10 + bar.offsetHeight < height ? y2 + 10 : y1 - LABEL_HEIGHT - 8 - bar.offsetHeight;
  bar.style.left = `${Math.max(4, Math.min((x1 + x2 - bar.offsetWidth) / 2, width - bar.offsetWidth - 4))}px`;
  bar.style.top = `${Math.max(4, Math.min(top, height - bar.offsetHeight - 4))}px`;
}

function note() {
  const { data } = open, { classes, error } = app.state;
  if (data?.fault) return `${app.names[open.index]}: ${data.fault}`;
  if (!data || !classes.length || error || open.draft || data.complete) return "";
  if (data.waiting) return "Looking at this photo… You can draw already.";
  if (data.current && !items().length) return "Nothing found here. Drag a box around an object, or lower the threshold.";
  return "";
}

export function render() {
  if (!app.state || app.view !== "photos" || !room()[0]) return; // hidden still, so the observer below will call again
  const { data, draft, selected } = open, ready = Boolean(data?.size), count = suggestions().length;
  show($("#photo-name"), `${(open.index + 1).toLocaleString("en")} of ${app.names.length.toLocaleString("en")} · ${app.names[open.index]}`);
  show($("#stage-note"), note());
  $("#stage").setAttribute("aria-busy", !data || !(data.current || data.fault));
  $("#welcome").hidden = app.state.classes.length > 0 || Boolean(draft) || Boolean(data?.fault) || !lens.fitted;
  $("#picture").hidden = !ready;
  $("#accept").disabled = !count;
  $("#complete").disabled = !ready || !app.state.classes.length;
  $("#complete").setAttribute("aria-pressed", Boolean(data?.complete));
  $("#complete").classList.toggle("stepped", Boolean(app.stepped?.complete));
  offerToMend(data ?? {});
  if (ready) place();
  const chosen = ready && selected?.box && classOf(selected.class) ? selected : null;
  const listed = items().filter((item) => !isSelected(item)).map((item) => ({ ...item, hovered: item === lens.hovered }));
  if (chosen) listed.push({ ...chosen, selected: true, offered: open.offered, box: draft?.box ?? chosen.box });
  else if (draft) listed.push({ class: app.activeClass, box: draft.box, yes: true, selected: true });
  const shown = listed.map((item) => ({ ...item, name: classOf(item.class)?.name, colour: classOf(item.class)?.colour ?? "#5b9dff" }));
  const aside = data?.aside?.boxes.map((item) => mark("aside", item)) ?? [];
  const stepped = ready ? steppedBoxes().map((item) => mark("stepped", item, 6)) : [];
  fill($("#boxes"), [...aside, ...shown.map(outline), ...stepped]);
  fill($("#labels"), ready ? labels(shown) : []);
  controls(chosen);
}

onChange(render);
new ResizeObserver(render).observe($("#stage"));
