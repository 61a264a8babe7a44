// The header and the left column: progress, classes with their counts and accuracy, and what needs a look.

import { $, fill, make, plural, show } from "./dom.js";
import { app, onChange, thresholdOf } from "./server.js";
import { status } from "./status.js";

const OFFLINE = "The server has stopped. Your answers are saved: run vocal teach again, and open its new address.";
const FEWEST_RATED = 5; // confirmed boxes
let inSight = null; // the class that was last scrolled to

function whyUnrated() {
  const { loading, learning, backlog, estimating, error } = app.state;
  if (error) return "not rated";
  return loading || learning || backlog || estimating ? "working out how good…" : "answer in more photos to tell how good";
}

function howRight(precision, range, recall) {
  if (precision != null) return `${Math.round(precision)}% right`;
  if (range) return `${range.join("–")}% right`;
  return recall ? "no complete photo shows its mistakes" : "none right";
}

function accuracy(entry, step) {
  const { recall, precision, objects } = entry.estimate?.[step] ?? {};
  if (recall == null) return make("div", { class: "note rating" }, whyUnrated());
  const title = `Tested on ${objects} confirmed boxes, each by a detector that had not seen its photo`;
  return make("div", { class: "note rating known", title }, `finds ${Math.round(recall)}% of ${objects} · ${howRight(precision, entry.ranges[step], recall)}`);
}

function nextStep({ id, advice: { text, action, threshold } }) {
  const [does, label] = { review: ["showReview", "Review"], train: ["showTraining", "Train"], threshold: ["useThreshold", "Use"] }[action] ?? [];
  const offered = does && !(action === "review" && app.view === "review");
  return make("div", { class: "note advice" }, text, offered && make("button", { "data-do": does, "data-id": id, "data-threshold": threshold }, label));
}

function classRow(entry, place) {
  const threshold = thresholdOf(entry.id), step = Math.min(Math.round(threshold * 100), 99);
  const own = entry.threshold == null ? "" : ` above ${threshold.toFixed(2)}`;
  const marked = app.stepped?.classes.includes(entry.id) ? "stepped" : null;
  return make(
    "li",
    { class: marked, "data-do": "chooseClass", "data-id": entry.id, "aria-current": entry.id === app.activeClass, style: { "--colour": entry.colour } },
    make(
      "div",
      { class: "title" },
      make("i", { class: "swatch" }),
      make("button", { class: "name", title: entry.name }, entry.name),
      make("button", { class: "edit", "data-do": "editClass", "data-id": entry.id, "aria-label": `Edit ${entry.name}` }, "Edit"),
      place < 10 && make("kbd", {}, String((place + 1) % 10)),
    ),
    make("div", { class: "note counts" }, `${entry.yes} yes · ${entry.no} no · ${entry.suggested[step].toLocaleString("en")} suggested${own}`),
    entry.unreadable && make("div", { class: "note fault" }, "The detector cannot read this name. Draw a box, or add an English synonym with Edit."),
    entry.yes >= FEWEST_RATED && accuracy(entry, step),
    entry.advice && !entry.unreadable && nextStep(entry),
  );
}

function advice({ classes }) {
  if (!classes.length) return "Type a few names, separated by commas.";
  if (classes.some((entry) => !entry.yes)) return "A name alone finds only everyday things. Choose a class, and drag a box around one of its objects.";
  const rated = classes.some((entry) => entry.estimate?.[0].recall != null);
  return rated ? "Ratings come from answered photos that were held out of the fit, and hold for photos like those." : "";
}

function doubt({ text, photo, box }) {
  return make(
    "li",
    {},
    text.replace(/ \[[-\d, ]+\]/, ""),
    photo != null && make("button", { "data-do": "showBox", "data-photo": photo, "data-id": box }, "Show"),
    make("button", { "data-do": "dismiss", "data-text": text, "data-id": box }, "Dismiss"),
  );
}

function problem([name, fault]) {
  const { setAside } = app.state;
  const mend = Object.hasOwn(setAside, name) && make("button", { "data-do": "openPhoto", "data-photo": setAside[name] }, "Mend");
  return make("li", {}, `${name}: ${fault}`, mend);
}

function list(section, title, items) {
  section.hidden = !items.length;
  section.firstChild.textContent = title;
  fill(section.lastChild, items);
}

onChange(() => {
  const { state } = app;
  show($("#banner"), app.offline ? OFFLINE : state.error && `The detector has a problem: ${state.error}. Your answers are saved.`);
  show($("#status"), status());
  Object.assign($("#progress"), { max: app.names.length, value: state.analysed, hidden: state.analysed >= app.names.length });
  for (const step of ["undo", "redo"]) Object.assign($(`#${step}`), { disabled: !state[step], title: state[step] ?? "" });
  for (const view of ["photos", "review"]) {
    $(`#show-${view}`).setAttribute("aria-pressed", app.view === view);
    $(`#${view}`).hidden = app.view !== view;
  }
  fill($("#classes"), state.classes.map(classRow));
  if (inSight !== app.activeClass) $("#classes [aria-current=true]")?.scrollIntoView({ block: "nearest" });
  inSight = app.activeClass;
  show($("#advice"), advice(state));
  list($("#doubts"), `${plural(state.doubts.length, "example")} to check`, state.doubts.map(doubt));
  $("#unchecked").textContent = state.unchecked ?? "";
  $("#unchecked").hidden = !state.unchecked;
  $("#doubts").classList.toggle("stepped", Boolean(app.stepped?.doubts));
  const problems = [...state.notices.map((text) => make("li", {}, text)), ...state.problems.map(problem)];
  list($("#problems"), plural(state.problemCount + state.notices.length, "problem"), problems);
});
