// Building elements. Names only ever become text nodes and attribute values, never markup.

export const $ = (selector) => document.querySelector(selector);
export const plural = (count, word, words = `${word}s`) => `${count.toLocaleString("en")} ${count === 1 ? word : words}`;

export function quoted(names, most = 4) {
  const shown = names.slice(0, most).map((name) => `“${name}”`);
  return new Intl.ListFormat("en-GB").format(names.length > most ? [...shown, `${names.length - most} more`] : shown);
}

export function make(tag, attributes = {}, ...children) {
  const drawn = tag === "g" || tag === "rect";
  const element = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  const { style = {}, ...rest } = attributes;
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(rest)) if (value != null) element.setAttribute(name, value);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

// Updates in place, so that focus, a half-made click and a loaded picture survive each refresh.
export function fill(parent, children) {
  children.forEach((wanted, index) => {
    const present = parent.childNodes[index];
    if (!present) parent.append(wanted);
    else if (present.nodeName !== wanted.nodeName || source(present) !== source(wanted)) present.replaceWith(wanted);
    else if (!present.isEqualNode(wanted)) update(present, wanted);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const source = (node) => node.getAttribute?.("src");

function update(present, wanted) {
  if (present.nodeType === Node.TEXT_NODE) {
    present.data = wanted.data;
    return;
  }
  for (const name of present.getAttributeNames()) if (!wanted.hasAttribute(name)) present.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (name === "style") present.style.cssText = value;
    else if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  fill(present, [...wanted.childNodes]);
}

export function show(element, text) {
  element.hidden = !text;
  if (element.textContent !== (text || "")) element.textContent = text || "";
}

let toastTimer;

// A "notice" or a "fault" stays longer.
export function toast(text, kind = "") {
  show($("#toast"), text);
  $("#toast").className = kind;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show($("#toast"), ""), kind ? 7000 : 2500);
}
