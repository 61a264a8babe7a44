// Training a model: what it would take, how far it is, and what came of it.

import { $, fill, make, plural, quoted, show, toast } from "./dom.js";
import { app, changed, onChange, refresh, request, written } from "./server.js";

const dialog = $("#training"), form = $("#plan");
const STAGES = { Labelling: "The quick detector is labelling photo", Training: "Training, step", Scoring: "Scoring photo" };
let runs = [], forecast = null, forecastFor = null, fault = "", acting = false, watching = false;

const busy = () => runs.find((run) => run.task);
const megabytes = (bytes) => `${Math.max(1, Math.round(bytes / 1e6)).toLocaleString("en")} MB`;

function duration(seconds) {
  const minutes = Math.max(1, Math.round(seconds / 60));
  return minutes < 100 ? `${minutes} min` : `${(minutes / 60).toFixed(minutes < 600 ? 1 : 0)} h`;
}

async function look() {
  const before = busy();
  runs = await request("runs").catch(() => runs);
  const ended = before && runs.find((run) => run.number === before.number && !run.task);
  if (ended && !dialog.open && (ended.error || ended.summary)) {
    toast(ended.error ? "That has failed. Train shows why." : `The ${before.task.isExport ? "ONNX file" : "model"} is ready. Train shows it.`, "notice");
  }
  changed();
}

async function watch() {
  watching = true;
  do {
    await look();
    await new Promise((resume) => setTimeout(resume, 700));
  } while (!app.offline && (busy() || app.state.training));
  watching = false;
}

async function foresee(wanted) {
  [forecast, forecastFor] = [null, wanted];
  const told = await request(`forecast?unlabelled=${form.elements.unlabelled.checked}`).catch((error) => ({ error: error.message }));
  if (forecastFor === wanted) forecast = told;
  changed();
}

export async function showTraining() {
  await written();
  await Promise.all([refresh(), look()]);
  [forecastFor, fault] = [null, ""];
  dialog.showModal();
  changed();
}

async function act(path, body) {
  [acting, fault] = [true, ""];
  changed();
  await request(path, "POST", body).catch((error) => (fault = error.message));
  await look();
  acting = false;
  await refresh();
  changed();
}

export const startTraining = () => act("runs", { size: form.elements.size.value, unlabelled: form.elements.unlabelled.checked });
export const cancelTraining = () => act("runs/cancel");
export const goOn = ({ number, action }) => act(`runs/${number}/${action}`);

// Why training may not pay yet.
function doubts({ photos, boxes, complete, heldOut, needs, thin }) {
  if (photos < needs.photos || boxes < needs.boxes) {
    return [`That is too few for training to pay, which takes about ${needs.photos} photos with ${needs.boxes} boxes. With fewer, Large gains little on the quick detector, and the other sizes are usually worse than it. Answer in more photos first.`];
  }
  return [
    thin.length > 0 && `It will learn little of ${quoted(thin)}, with under ${needs.aClass} boxes.`,
    !complete && "No photo is complete, so it cannot be sure what is background, and its figures may be too low.",
    !heldOut && "Too few photos can be held out to tell how good it is. Mark more of them complete.",
  ].filter(Boolean);
}

function plan() {
  const known = forecast && !forecast.error ? forecast : null;
  const waiting = forecast?.error ?? (app.state.loading ? "The networks are loading…" : "Working out how long it takes…");
  show($("#material"), known ? `A new run learns from ${plural(known.boxes, "confirmed box", "confirmed boxes")} in ${plural(known.photos, "photo")}, on the ${known.device === "cpu" ? "processor" : "graphics card"}. You can go on answering meanwhile.` : waiting);
  if (forecast) fill($("#doubtful"), (known ? doubts(known) : []).map((text) => make("p", { class: "question" }, text)));
  for (const size of form.elements.size) size.parentNode.lastChild.value = known ? `about ${duration(known.seconds[size.value])}` : "…";
  const { unlabelled } = form.elements;
  if (forecast) unlabelled.parentNode.hidden = !known?.unlabelled;
  if (known) show(unlabelled.nextElementSibling, `Also learn from ${plural(known.unlabelled, "photo")} without answers, which the quick detector labels`);
  $("#start").disabled = !known || acting;
}

const button = (text, attributes) => make("button", { disabled: acting ? "" : null, ...attributes }, text);

function underWay({ task: { title, done, total, seconds, seconds_left: left, again, isExport }, seconds: foreseen }) {
  const counted = total && `${again && title === "Training" ? "Learning from the held-out photos too, step" : (STAGES[title] ?? `${title}:`)} ${(done + 1).toLocaleString("en")} of ${total.toLocaleString("en")}`;
  const doing = isExport ? "Writing the ONNX file…" : counted ? `${counted}${left == null ? "" : `; about ${duration(left)} left of this`}` : "Preparing the next stage…";
  const spent = `${seconds < 60 ? `${seconds} s` : duration(seconds)} so far${isExport ? "" : seconds > foreseen + 60 ? ", which is longer than foreseen" : `, of about ${duration(foreseen)}`}`;
  return [
    make("p", {}, doing),
    make("progress", counted ? { max: total, value: done } : {}),
    make("div", { class: "row" }, make("span", { class: "note" }, `${spent}. Close this to go on answering.`), button("Cancel", { "data-do": "cancelTraining" })),
  ];
}

function figures({ size, trained, quick }, title) {
  const row = (tag, ...cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  const of = (name, { ap50, ap, f1 }) => row("td", name, ...[ap50, ap, f1].map((figure) => figure.toFixed(1)));
  return make("table", {}, row("th", title, "AP50", "AP", "F1"), of(`This model, ${size}`, trained), of("The quick detector", quick));
}

function outcome(run) {
  const { number, files, trained, summary } = run, address = (name) => `api/runs/${number}/${name}`;
  const link = (name) => make("a", { href: address(name), download: name }, `${name} (${megabytes(files[name])})`);
  // The indented lines are the table's, and the page has its own word for a bank.
  const lines = summary.replace(/the (bank|teacher)/g, "the quick detector").split("\n").filter((line) => !line.startsWith(" "));
  return [
    trained && figures(run, lines.shift()),
    make("p", {}, lines.join(" ")),
    ...run.warnings.slice(0, 5).map((text) => make("p", { class: "note" }, `Warning: ${text}`)),
    files["model.pt"] ? make("p", {}, "It is saved in the project. To use it:", make("code", {}, run.command)) : make("p", { class: "fault" }, `Its model is no longer in ${run.folder}.`),
    make(
      "div",
      { class: "row files" },
      files["model-sheet.jpg"] && make("a", { href: address("model-sheet.jpg"), target: "_blank" }, "See its boxes"),
      files["model.pt"] && make("span", { class: "note" }, "Download:"),
      files["model.pt"] && link("model.pt"),
      files["model.onnx"] ? link("model.onnx") : files["model.pt"] && !busy() && button("Save as ONNX", { "data-do": "goOn", "data-number": number, "data-action": "onnx" }),
      files["model.onnx.json"] && make("a", { href: address("model.onnx.json"), download: "model.onnx.json" }, "its class names"),
    ),
  ];
}

function stopped({ number, error }) {
  const text = `It ${error ? "failed" : "was stopped"}. It can go on from its last minute, with the answers that it began with.`;
  return [make("div", { class: "row" }, make("span", {}, text), button("Resume", { "data-do": "goOn", "data-number": number, "data-action": "resume" }))];
}

function titleOf({ number, size, boxes, photos, unlabelled }) {
  const more = unlabelled ? `, and ${unlabelled} without answers` : "";
  return size ? `Run ${number}: ${size}, on ${plural(boxes, "box", "boxes")} in ${plural(photos, "photo")}${more}` : `Run ${number}`;
}

const about = (run) => [
  run.error && make("p", { class: "fault" }, run.error),
  ...(!run.size || (run.task && !run.task.isExport) ? [] : run.summary ? outcome(run) : stopped(run)),
  ...(run.task ? underWay(run) : []),
];

function render() {
  const latest = busy() ?? runs[0], wanted = `${app.state.changes} ${form.elements.unlabelled.checked}`;
  fill($("#latest"), [fault && make("p", { class: "fault" }, fault), latest && make("section", {}, make("h2", {}, titleOf(latest)), ...about(latest))].filter(Boolean));
  const opened = [...$("#earlier").querySelectorAll("[open]")].map((one) => Number(one.dataset.number));
  const folded = (run) => make("details", { "data-number": run.number, open: opened.includes(run.number) ? "" : null }, make("summary", {}, titleOf(run)), ...about(run));
  fill($("#earlier"), runs.filter((run) => run !== latest).map(folded));
  form.hidden = $("#start").hidden = Boolean(busy());
  $("#start").textContent = latest ? "Train another" : "Start training";
  if (!busy() && !app.state.loading && forecastFor !== wanted) foresee(wanted);
  plan();
}

form.addEventListener("change", changed);
form.addEventListener("submit", (event) => event.preventDefault());

onChange(() => {
  const { title, done, total, again, isExport } = busy()?.task ?? {};
  $("#show-training").textContent = !busy() ? "Train" : isExport ? "Exporting…" : title === "Training" && !again ? `Training ${Math.floor((100 * done) / total)}%` : "Training…";
  if (dialog.open) render();
  if ((app.state.training || busy()) && !watching && !app.offline) watch();
});
