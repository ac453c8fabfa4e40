// A CPU's Tiling at one step. Beside the picture: sliders for the tile sizes, the source, and the inner loop's assembly.

import { h, shape } from "./dom.js";
import { TilingPane } from "./tiling_pane.js";
import { tilingLabel } from "./tiling_warp.js";

export class CpuTilingPane extends TilingPane {
  constructor(tiling, view) {
    super(tiling, view);
    this.element.classList.add("cpu");
    this.sliders = tiling.knobs.map((knob) => this.slider(knob));
    this.note = h("span.faint", { role: "status" }, this.sliders.length && !view.host?.isLive ? "The sliders need the live widget." : "");
    this.element.prepend(h(".knobs", { hidden: !this.sliders.length }, this.sliders.map(({ label }) => label), this.note));

    const mark = ({ lanes, arithmetic }) => (arithmetic ? ".computes" : lanes > 1 ? ".moves" : "");
    const lines = tiling.assembly.map((each) => h(`div${mark(each)}`, {}, h("span.lanes", {}, mark(each) && `×${each.lanes}`), each.text));
    const key = `The inner loop on this ${tiling.machine}. ×16 is 16 floats at once: bold computes, blue loads or stores.`;
    this.listing.after(h(".faint.caption", {}, key.replaceAll("16", Math.max(...tiling.assembly.map(({ lanes }) => lanes)))), h(".assembly", {}, lines));
  }

  slider({ name, value, choices }) {
    const shown = h("span.counter", {}, value);
    const input = h("input", { type: "range", min: 0, max: choices.length - 1, ariaLabel: name, disabled: !this.view.host?.isLive });
    input.value = choices.indexOf(value);
    input.oninput = () => (shown.textContent = choices[input.value]);
    input.onchange = () => this.retile(name);
    // JupyterLab cancels what an arrow key would do by itself.
    input.onkeydown = (event) => {
      const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!by) return;
      event.preventDefault();
      input.value = +input.value + by;
      input.oninput();
      input.onchange();
    };
    return { name, input, chosen: () => choices[input.value], label: h("label", {}, name, input, shown) };
  }

  // The engine runs the kernel again with the new sizes. Of several answers on their way, only the last counts.
  async retile(moved) {
    const { kernel, m, n, k } = this.tiling;
    const request = (this.latest = { kernel, m, n, k, ...Object.fromEntries(this.sliders.map(({ name, chosen }) => [name, chosen()])) });
    this.note.textContent = "Running it…";
    const answer = await this.view.host.ask("tiling", request);
    if (request !== this.latest) return;
    if (answer.error) return void (this.note.textContent = answer.error);
    const pane = new CpuTilingPane(answer, this.view);
    this.view.replace(this, pane);
    pane.sliders.find(({ name }) => name === moved).input.focus({ preventScroll: true });
  }

  // One box for each register that holds a part of the tile of C, and for those that feed it.
  drawRegisters() {
    const { steps, levels, assembly } = this.tiling;
    const { rows, columns } = levels.at(-1);
    const lanes = Math.min(columns, Math.max(1, ...assembly.filter(({ arithmetic }) => arithmetic).map((each) => each.lanes)));
    const [vectors, { phase }] = [Math.ceil(columns / lanes), steps[this.position]];
    const width = Math.max(7, 2 * lanes);
    const boxes = (left, down, across, size, fill) =>
      Array.from({ length: down * across }, (_, at) =>
        shape("rect", { class: fill, x: left + (at % across) * (size + 2), y: 24 + Math.floor(at / across) * 8, width: size, height: 6 }),
      );
    const feeding = phase === "multiply" ? "fill-value" : "fill-line";
    this.drawing.querySelector(".registers").replaceChildren(
      tilingLabel(0, 16, `registers: ${rows} of A`, "ink"),
      tilingLabel(152, 16, `${columns} of B`, "ink"),
      tilingLabel(304, 16, `${rows} × ${columns} of C`, "ink"),
      ...boxes(0, rows, 1, 7, feeding),
      ...boxes(152, 1, vectors, width, feeding),
      ...boxes(304, rows, vectors, width, phase === "load" ? "fill-line" : "fill-gradient"),
    );
  }
}
