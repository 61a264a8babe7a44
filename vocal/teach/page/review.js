// The grid of questions from all the photos.

import { $, fill, make, show } from "./dom.js";
import { openPhoto, overlap } from "./photo.js";
import { app, changed, classOf, inTurn, onChange, request, written } from "./server.js";
import { status } from "./status.js";

const PAGE = 12, MOST_SKIPPED = 200, MOST_PAGES = 100;
const SAME_BOX = 0.98, SAME_OBJECT = 0.6; // IoU
// A question's `said` is what its card shows, and `stored` what the server has under its `id`.
let questions = [], at = 0, asking = null, askedAt = null, failure = "", skipped = [];
let pages = []; // the earlier ones too, to which an undo may return
let visiting = false; // a card's photo, after which the user comes back to that card
let checked = {}; // the cards, and the moment, at which they last agreed with the server

const samePlace = (a, b) => a.photo === b.photo && a.class === b.class && a.box.every((edge, i) => Math.abs(edge - b.box[i]) < 0.15 * (a.box[2 + (i % 2)] - a.box[i % 2]));
const moment = () => `${app.state.turn} ${app.state.analysed}`;

export async function ask({ skipping = false } = {}) {
  if (asking) return;
  if (skipping) skipped = [...skipped, ...questions.filter((question) => !question.said)].slice(-MOST_SKIPPED);
  const mine = Symbol("this request");
  [questions, at, asking, failure] = [[], 0, mine, ""];
  changed();
  await written();
  askedAt = moment();
  let found = [], fault = "";
  try {
    if (app.state.classes.length) found = await request(`questions?count=${PAGE + skipped.length}`);
  } catch (error) {
    fault = error.message;
    setTimeout(() => ((askedAt = null), changed()), 2000);
  }
  if (asking !== mine) return;
  const fresh = found.filter((question) => !skipped.some((other) => samePlace(question, other)));
  if (!fresh.length && !fault) skipped = [];
  [questions, asking, failure] = [(fresh.length ? fresh : found).slice(0, PAGE), null, fault];
  if (questions.length) pages = [...pages, questions].slice(-MOST_PAGES);
  changed();
}

export function resume() {
  if (!visiting) ask();
  visiting = false;
}

export function move(by) {
  at = Math.max(Math.min(at + by, questions.length - 1), 0);
  changed();
  $("#questions").children[at]?.scrollIntoView({ block: "nearest" });
}

export const columns = () => getComputedStyle($("#questions")).gridTemplateColumns.split(" ").length;
export const skip = () => (at + 1 < questions.length ? move(1) : ask({ skipping: true }));

function returnTo(question) {
  const page = pages.find((listed) => listed.includes(question));
  if (!page) return;
  [questions, asking] = [page, null];
  move(page.indexOf(question) - at);
}

async function store(question, said) {
  const { photo, size, box, id, stored } = question;
  try {
    if (stored) await request(`boxes/${id}`, "PATCH", said);
    else [question.id] = (await request("boxes", "POST", [{ photo, size, box, ...said }])).boxes;
    question.stored = said;
  } catch (error) {
    if (question.said === said) question.said = stored;
    if (questions.includes(question)) changed();
    else returnTo(question);
    throw error;
  }
}

export function say(yes, classId = null, index = at) {
  const question = questions[index];
  if (!question) return;
  const said = (question.said = { class: classId ?? question.said?.class ?? question.class, yes });
  inTurn(() => store(question, said));
  moveOn(index);
}

function moveOn(index) {
  const next = [...questions.slice(index), ...questions].find((other) => !other.said);
  if (next) move(questions.indexOf(next) - at);
  else ask(); // at once, or one key too many would change the last answer
}

// After an undo or a redo of these boxes, their cards say what is stored now. Whether one is then selected.
export function showCard(boxes) {
  const byId = new Map(boxes.map((box) => [box.id, box]));
  const touched = pages.flat().filter((question) => byId.has(question.id));
  for (const question of touched) {
    const now = byId.get(question.id), stored = now.gone ? null : { class: now.class, yes: now.yes };
    Object.assign(question, { said: stored, stored, box: now.box, size: now.size });
  }
  if (boxes.length !== 1 || !touched.length) return false;
  returnTo(touched.at(-1));
  return true;
}

export function openIt(index = at) {
  const question = questions[index];
  if (!question) return;
  [visiting, at] = [true, index];
  const { id, box, stored, score } = question;
  openPhoto(question.photo, stored ? { id, box, ...stored } : { class: question.class, box, score });
}

// The card's own answer, or else one that was given to the same suggestion in its photo or in another tab.
function answerTo(question, page, boxes) {
  const others = new Set(page.filter((other) => other !== question).map((other) => other.id));
  const fits = (box) => !others.has(box.id) && overlap(box.box, question.box) > (box.class === question.class ? SAME_OBJECT : box.yes ? SAME_BOX : 1);
  return boxes.find((box) => box.id === question.id) ?? boxes.find(fits);
}

// Answers also change behind the cards: in a photo, in another tab, or with their class.
async function showStored(page) {
  const mine = (checked = { page, changes: app.state.changes });
  await written();
  const before = page.map((question) => question.said), photos = [...new Set(page.map((question) => question.photo))];
  const boxes = await request(`boxes?${photos.map((photo) => `photo=${photo}`).join("&")}`).catch(() => null);
  if (!boxes) return void setTimeout(() => ((checked = {}), changed()), 2000);
  if (checked !== mine) return;
  if (page.some((question, i) => question.said !== before[i] || question.said != question.stored)) return void (checked = {}); // an answer is on its way
  for (const question of page) {
    const found = answerTo(question, page, boxes[question.photo]), stored = found ? { class: found.class, yes: found.yes } : null;
    Object.assign(question, { said: stored, stored, id: found?.id ?? question.id });
    if (found && overlap(found.box, question.box) < SAME_BOX) question.box = found.box;
  }
  const current = page[at], kept = page.filter((question) => classOf(question.said?.class ?? question.class));
  page.splice(0, Infinity, ...kept);
  if (page === questions) at = Math.max(kept.indexOf(current), 0);
  if (page === questions && !kept.includes(current)) moveOn(0);
  changed();
}

function card(question, index) {
  const { said } = question, entry = classOf(said?.class ?? question.class) ?? { name: "a removed class", colour: "#888" };
  const source = `api/photos/${question.photo}/crop?${question.box.map((edge) => `box=${edge}`).join("&")}`;
  const button = (action, text, pressed) => make("button", { class: action, "data-do": action, "data-index": index, "aria-pressed": pressed }, text);
  return make(
    "li",
    { class: said ? "answered" : "", "aria-current": index === at, style: { "--colour": entry.colour } },
    make("img", { src: source, alt: app.names[question.photo], title: `Open ${app.names[question.photo]}`, "data-do": "openQuestion", "data-index": index }),
    make("div", { class: "title" }, make("i", { class: "swatch" }), make("b", {}, said ? entry.name : `${entry.name}?`)),
    make("div", { class: "row" }, button("yes", "Yes", said?.yes === true), button("no", "No", said?.yes === false)),
  );
}

function note() {
  if (!app.state.classes.length) return "Name a class on the left, and the questions about it appear here.";
  if (!questions.length && app.state.progress?.seconds > 1) return `${status()}. The questions come after that.`;
  if (asking) return "Choosing the questions that teach the most…";
  if (questions.length) return "";
  if (failure) return failure;
  return app.state.analysed < app.names.length ? "No question yet. More come as photos are analysed." : "No question is left. Draw a box around anything that was missed.";
}

onChange(() => {
  if (app.view !== "review") return;
  fill($("#questions"), questions.map(card));
  show($("#review-note"), note());
  $("#more").disabled = Boolean(asking) || !app.state.classes.length;
  if (questions.length && (checked.page !== questions || checked.changes !== app.state.changes)) showStored(questions);
  if (!questions.length && !asking && askedAt !== moment()) ask();
});
