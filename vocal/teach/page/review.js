// The grid of questions from all the photos.

import { $, fill, make, show } from "./dom.js";
import { openPhoto } from "./photo.js";
import { app, changed, classOf, onChange, request, write, written } from "./server.js";

const PAGE = 12, MOST_SKIPPED = 200;
let questions = [], at = 0, asking = false, askedAt = null, failure = "", skipped = [];

const samePlace = (a, b) => a.photo === b.photo && a.class === b.class && a.box.every((edge, i) => Math.abs(edge - b.box[i]) < 0.15 * (a.box[2 + (i % 2)] - a.box[i % 2]));
const moment = () => `${app.state.turn} ${app.state.analysed}`;

export async function ask({ skipping = false } = {}) {
  if (asking) return;
  if (skipping) skipped = [...skipped, ...questions.filter((question) => !question.said)].slice(-MOST_SKIPPED);
  [questions, at, asking, failure] = [[], 0, true, ""];
  changed();
  await written();
  askedAt = moment();
  try {
    const found = app.state.classes.length ? await request(`questions?count=${PAGE + skipped.length}`) : [];
    const fresh = found.filter((question) => !skipped.some((other) => samePlace(question, other)));
    if (!fresh.length) skipped = [];
    questions = (fresh.length ? fresh : found).slice(0, PAGE);
  } catch (error) {
    failure = error.message;
  }
  asking = false;
  changed();
}

export function move(by) {
  at = Math.min(Math.max(at + by, 0), questions.length - 1);
  changed();
  $("#questions").children[at]?.scrollIntoView({ block: "nearest" });
}

export const columns = () => getComputedStyle($("#questions")).gridTemplateColumns.split(" ").length;
export const skip = () => (at + 1 < questions.length ? move(1) : ask({ skipping: true }));

export async function say(yes, classId = null, index = at) {
  const question = questions[index];
  if (!question) return;
  const [earlier, saving] = [question.said, question.saving];
  const said = (question.said = { class: classId ?? question.class, yes });
  const next = [...questions.slice(index), ...questions].find((other) => !other.said);
  move((next ? questions.indexOf(next) : index) - at);
  try {
    const id = saving && (await saving).boxes[0];
    question.saving = id ? write(`boxes/${id}`, "PATCH", said).then(() => ({ boxes: [id] })) : write("boxes", "POST", [{ photo: question.photo, box: question.box, ...said }]);
    [question.id] = (await question.saving).boxes;
  } catch (error) {
    Object.assign(question, { said: earlier, saving });
    changed();
    throw error;
  }
  if (questions.includes(question) && questions.every((other) => other.said)) await ask();
}

// After an undo or a redo of these boxes.
export function reopen(ids) {
  const index = questions.findIndex((question) => ids.includes(question.id));
  if (index < 0) return ask();
  Object.assign(questions[index], { said: null, saving: null, id: null });
  return move(index - at);
}

export function openIt(index = at) {
  const question = questions[index];
  if (question) openPhoto(question.photo, question.id ? { id: question.id, box: question.box, ...question.said } : { ...question });
}

function card(question, index) {
  const { said } = question, entry = classOf(said?.class ?? question.class) ?? { name: "a removed class", colour: "#888" };
  const source = `api/photos/${question.photo}/crop?${question.box.map((edge) => `box=${edge}`).join("&")}`;
  const button = (action, text, pressed) => make("button", { class: action, "data-do": action, "data-index": index, "aria-pressed": pressed }, text);
  return make(
    "li",
    { class: said ? "answered" : "", "aria-current": index === at, style: { "--colour": entry.colour } },
    make("img", { src: source, alt: app.names[question.photo], title: `Open ${app.names[question.photo]}`, "data-do": "openQuestion", "data-index": index }),
    make("div", { class: "title" }, make("i", { class: "swatch" }), make("b", { title: entry.name }, said ? entry.name : `${entry.name}?`)),
    make("div", { class: "row" }, button("yes", "Yes", said?.yes === true), button("no", "No", said?.yes === false)),
  );
}

function note() {
  if (!app.state.classes.length) return "Name a class on the left, and the questions about it appear here.";
  if (asking) return "Choosing the questions that teach the most…";
  if (questions.length) return "";
  if (failure) return failure;
  return app.state.analysed < app.names.length ? "No question yet. More come as photos are analysed." : "No question is left. Draw a box around anything that was missed.";
}

onChange(() => {
  if (app.view !== "review") return;
  fill($("#questions"), questions.map(card));
  show($("#review-note"), note());
  $("#more").disabled = asking || !app.state.classes.length;
  if (!questions.length && !asking && askedAt !== moment()) ask();
});
