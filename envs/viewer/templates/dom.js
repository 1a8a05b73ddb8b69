// Strings among the children become text nodes, so nothing that a model wrote is ever parsed.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);
const fill = (id, ...children) => byId(id).replaceChildren(...present(children));
const card = (id, heading, ...children) =>
  html("section", id ? { id, class: "card" } : { class: "card" }, html("h2", {}, heading), ...children);
const tag = (text, kind = "") => [" ", html("span", { class: `tag ${kind}` }, text)];
const brief = (number) => String(Number(number.toFixed(3)));
// Rounding first drops the sign of what would be "-0.00".
const fixed = (number) => Number(number.toFixed(2)).toFixed(2);
const signed = (number) => (Number(fixed(number)) > 0 ? "+" : "") + fixed(number);
const tinted = (seat) => ({ style: `--seat: ${seat?.colour ?? "gray"}` });
const figure = (text, cell = "td") => html(cell, { class: "number" }, text);
const quiet = (...children) => html("p", { class: "quiet" }, ...children);

function button(attributes, onClick, ...children) {
  const element = html("button", attributes, ...children);
  element.addEventListener("click", onClick);
  return element;
}
