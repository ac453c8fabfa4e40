// The search box. It lists what matches while the user types, and opens the graph down to the one that is chosen.

import { fill, h } from "./dom.js";
import { clamp, counted } from "./format.js";

const LISTED = 8;

export class Search {
  constructor(bench) {
    this.bench = bench;
    this.input = h("input", {
      type: "search",
      placeholder: "Find a name, op or line",
      ariaLabel: "Search",
      spellcheck: false,
    });
    this.list = h(".menu.results", { role: "listbox", hidden: true });
    this.element = h(".search", {}, this.input, this.list);
    this.found = [];
    this.at = 0;
    this.input.oninput = () => {
      Object.assign(this, { found: bench.scene.find(this.input.value), at: 0 });
      this.draw();
    };
    this.input.onfocus = this.input.oninput;
    this.input.onblur = () => {
      this.list.hidden = true;
    };
    this.list.onmousedown = (event) => event.preventDefault(); // The box keeps the focus, so the click can arrive.
    this.keys = {
      ArrowDown: () => this.move(1),
      ArrowUp: () => this.move(-1),
      Enter: () => this.choose(this.at),
      Escape: () => bench.element.focus({ preventScroll: true }),
    };
  }

  move(by) {
    this.at = clamp(this.at + by, 0, Math.max(this.found.length - 1, 0));
    this.draw();
  }

  choose(at) {
    if (at >= this.found.length) return;
    this.bench.element.focus({ preventScroll: true });
    this.bench.reveal(this.found[at]);
  }

  draw() {
    const { scene } = this.bench;
    const first = Math.max(0, this.at - LISTED + 1);
    const option = (id, place) => {
      const { module, class: kind, op } = scene.item(id);
      const about = {
        role: "option",
        ariaSelected: first + place === this.at,
        onclick: () => this.choose(first + place),
      };
      return h(
        ".option",
        about,
        h("code.grow", {}, scene.name(id)),
        h("span.faint", {}, kind ?? (module && module !== scene.name(id) && op !== "leaf" ? module : op)),
      );
    };
    this.list.hidden = !this.input.value.trim();
    fill(
      this.list,
      this.found.slice(first, first + LISTED).map(option),
      h(".faint.padded", {}, counted(this.found.length, "match", "matches")),
    );
  }
}
