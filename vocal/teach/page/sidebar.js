// The header and the left column: progress, classes with their counts and accuracy, and what needs a look.

import { $, fill, make, plural, show } from "./dom.js";
import { app, onChange } from "./server.js";
import { status } from "./status.js";

const OFFLINE = "The server has stopped. Your answers are saved: run vocal teach again, and open its new address.";
const FEWEST_RATED = 5; // confirmed boxes

function whyUnrated({ yes }) {
  const { loading, learning, backlog, estimating, error } = app.state;
  if (error) return "not rated";
  if (yes < FEWEST_RATED) return "too few confirmed to tell how good";
  return loading || learning || backlog || estimating ? "working out how good…" : "answer in more photos to tell how good";
}

function accuracy(entry, estimate) {
  if (estimate?.recall == null || entry.yes < FEWEST_RATED) return make("div", { class: "note" }, whyUnrated(entry));
  const right = estimate.precision == null ? "too few complete photos to tell its mistakes" : `${Math.round(estimate.precision)}% right`;
  const title = `Tested on ${estimate.objects} confirmed boxes, each by a detector that had not seen its photo`;
  return make("div", { class: "note known", title }, `finds ${Math.round(estimate.recall)}% of ${estimate.objects} · ${right}`);
}

function classRow(entry, place) {
  const step = Math.round(app.threshold * 100), marked = app.stepped?.classes.includes(entry.id) ? "stepped" : null;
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
    make("div", { class: "note counts" }, `${entry.yes} yes · ${entry.no} no · ${entry.suggested[step].toLocaleString("en")} suggested`),
    entry.unreadable && make("div", { class: "note fault" }, "The detector cannot read this name. Draw a box, or add an English synonym with Edit."),
    entry.yes + entry.no > 0 && accuracy(entry, entry.estimate?.[step]),
  );
}

function advice({ classes }) {
  const unshown = classes.find((entry) => !entry.yes);
  if (!classes.length) return "Type a few names, separated by commas.";
  if (unshown) return `A name alone finds only everyday things. Choose “${unshown.name}” and drag a box around one.`;
  if (classes.some((entry) => entry.estimate?.[0].recall == null)) {
    return "Answer in Review. A class is rated once it has five confirmed boxes and there are two answered photos.";
  }
  return "Ratings come from answered photos that were held out of the fit, and hold for photos like those. “% right” is shown once it is certain to about 10 points; complete photos tell the most.";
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
  show($("#advice"), advice(state));
  $("#offer").hidden = !state.offered;
  $("#offer span").textContent = `Does every object have its box in the ${plural(state.offered, "photo")} from the dataset? A trainer gets only complete photos.`;
  list($("#doubts"), `${plural(state.doubts.length, "example")} to check`, state.doubts.map(doubt));
  $("#unchecked").textContent = state.unchecked ?? "";
  $("#unchecked").hidden = !state.unchecked;
  $("#doubts").classList.toggle("stepped", Boolean(app.stepped?.doubts));
  const problems = [...state.notices.map((text) => make("li", {}, text)), ...state.problems.map(problem)];
  list($("#problems"), plural(state.problemCount + state.notices.length, "problem"), problems);
});
