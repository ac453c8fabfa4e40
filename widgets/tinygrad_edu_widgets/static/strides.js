// A tensor's cells over its storage. Pointing at one lights up all that are the same place in memory.

import { h, picture } from "./dom.js";

export function stridesView({ svg }) {
  const hint = "Point at a cell to see where it lies.";
  const [drawing, status] = [picture(svg), h(".status", { role: "status" }, hint)];
  const cells = [...drawing.querySelectorAll(".cell")];
  const point = ({ target }) => {
    const cell = target.closest(".cell");
    for (const each of cells) each.classList.toggle("current", each.dataset.place === cell?.dataset.place);
    status.textContent = cell?.querySelector("title").textContent ?? hint;
  };
  drawing.addEventListener("pointerover", point);
  return h(".te.strides", {}, h(".scroller", {}, drawing), status);
}
