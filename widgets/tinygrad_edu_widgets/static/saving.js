// Saves the workbench as a page, or the pane that is shown as a picture.

import { h } from "./dom.js";

const LOOKS = [
  "fill",
  "stroke",
  "stroke-width",
  "stroke-dasharray",
  "stroke-linejoin",
  "opacity",
  "paint-order",
  "vector-effect",
  "font-family",
  "font-size",
  "font-weight",
];

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

// All of the drawing, not only what is in sight, with the colours of the theme written into it.
export function asSvg(svg) {
  const copy = svg.cloneNode(true);
  const [originals, twins] = [svg, copy].map((root) => [...root.querySelectorAll("*")]);
  for (const [at, original] of originals.entries()) {
    const style = getComputedStyle(original);
    twins[at].setAttribute("style", LOOKS.map((name) => `${name}:${style.getPropertyValue(name)}`).join(";"));
  }
  const box = svg.getBBox();
  const [x, y, width, height] = [box.x - 12, box.y - 12, box.width + 24, box.height + 24].map(Math.round);
  const background = getComputedStyle(svg.closest(".te")).backgroundColor;
  for (const [name, value] of Object.entries({
    width,
    height,
    viewBox: `${x} ${y} ${width} ${height}`,
    style: `background:${background}`,
  }))
    copy.setAttribute(name, value);
  return {
    blob: new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" }),
    width,
    height,
    background,
  };
}

export async function asPng(svg) {
  const { blob, width, height, background } = asSvg(svg);
  const image = h("img", { src: URL.createObjectURL(blob) });
  await image.decode();
  const scale = Math.min(2, 16000 / Math.max(width, height));
  const canvas = h("canvas", { width: width * scale, height: height * scale });
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: background });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return new Promise((resolve) => canvas.toBlob(resolve));
}
