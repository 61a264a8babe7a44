// Editing a class, naming the first box, and exporting.

import { $, fill, make, plural, toast } from "./dom.js";
import { app, classOf, request, write, written } from "./server.js";

// Resolves when the dialog closes: with what `submit` gave, or with null.
function run(dialog, values, submit) {
  const form = dialog.querySelector("form"), fault = dialog.querySelector(".fault");
  let result = null;
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
  fault.textContent = "";
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      result = await submit(Object.fromEntries(new FormData(form)));
      dialog.close();
    } catch (error) {
      fault.textContent = error.message;
    }
  };
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(result)));
}

export const askForName = () =>
  run($("#name-box"), { name: "" }, async ({ name }) => (await write("classes", "POST", { names: name })).classes[0] ?? app.activeClass);

let edited = null;

export function editClass(id) {
  edited = classOf(id);
  const { name, synonyms, descriptions } = edited;
  const before = { name, synonyms: synonyms.join(", "), descriptions: descriptions.join("\n") };
  return run($("#edit-class"), before, (typed) => {
    const after = { name: typed.name, synonyms: typed.synonyms.split(","), descriptions: typed.descriptions.split("\n") };
    // Only what was typed anew, so that another tab's edit of the rest stands.
    return write(`classes/${id}`, "PATCH", Object.fromEntries(Object.entries(after).filter(([key]) => typed[key] !== before[key])));
  });
}

export async function removeClass() {
  $("#edit-class").close();
  const { id, name } = edited;
  await write(`classes/${id}`, "DELETE");
  toast(`Removed ${name} and its boxes. Z undoes that.`);
}

export function showExport() {
  fill($("#exported"), []);
  $("#export").showModal();
}

function report({ path, moved, command, confirmed, suggested, unanalysed, leftOut }) {
  if (command) return [make("p", {}, "Saved. To use it:", make("code", {}, command))];
  const guesses = plural(suggested, "suggested box", "suggested boxes");
  const outcome = confirmed
    ? `Saved ${confirmed} confirmed and ${guesses} in`
    : `No box is confirmed yet, so there is nothing to train on. The export holds only ${guesses}:`;
  return [
    make("p", { class: confirmed ? null : "fault" }, outcome, make("code", {}, path)),
    moved && make("p", { class: "note" }, moved),
    unanalysed > 0 && make("p", { class: "note" }, `Not analysed yet, and so without suggestions: ${plural(unanalysed, "photo")}.`),
    leftOut > 0 && make("p", { class: "note" }, `Left out, as listed under problems: ${plural(leftOut, "photo")}.`),
  ].filter(Boolean);
}

export async function save(form) {
  const buttons = $("#export").querySelectorAll("[data-form]");
  for (const button of buttons) button.disabled = true;
  fill($("#exported"), [make("p", {}, "Saving…")]);
  await written();
  fill($("#exported"), await request(`export/${form}`, "POST").then(report, (error) => [make("p", { class: "fault" }, error.message)]));
  for (const button of buttons) button.disabled = false;
}
