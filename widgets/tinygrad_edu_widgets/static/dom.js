// Elements are built, never parsed, so that a user's names stay text.

export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name || "div"), properties);
  element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function shape(name, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children.flat());
  return element;
}

export function button(label, title, onclick) {
  return h("button", { type: "button", title, onclick }, label);
}

// The engine's own picture. It has escaped every name in it.
export function picture(svg) {
  return new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
}

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/html" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}
