// A record that draws itself. If it has cells, pointing at one lights up all that are the same place in memory.

import { h, picture } from "./dom.js";

export class PicturePane {
  constructor({ scene }) {
    const { picture: svg, hint } = scene.data;
    const [drawing, status] = [picture(svg), h(".faint.padded", { role: "status" }, hint)];
    const cells = /** @type {any[]} */ ([...drawing.querySelectorAll(".cell")]);
    drawing.addEventListener("pointerover", ({ target }) => {
      const cell = /** @type {any} */ (target).closest(".cell");
      for (const each of cells) each.classList.toggle("chosen", each.dataset.place === cell?.dataset.place);
      status.textContent = cell?.querySelector("title").textContent ?? hint;
    });
    this.name = hint ? "Strides" : "Picture";
    this.svg = drawing;
    this.element = h(".picture", {}, drawing, hint && status);
    this.keys = {};
  }

  draw() {}
}
