// One Tiling at one step: the engine's picture with this step's cells filled in, the source, and one warp's request.

import { button, h, picture, shape } from "./dom.js";
import { tilingLabel, warpRequest, WARP } from "./tiling_warp.js";

const MATRIX_C = 2;
const outline = ({ row, column, rows, columns }) => `M${column} ${row}h${columns}v${rows}h-${columns}z`;

// A line that is too long goes on further in than it began.
function codeLine(text) {
  const code = text.trimStart();
  return h("span.text", { style: `padding-left: ${(text.length - code.length) / 2 + 4}ch` }, code);
}

export class TilingPane {
  constructor(tiling, view) {
    Object.assign(this, { tiling, view, count: tiling.steps.length, position: -1 });
    this.seek(tiling.first);
    this.drawing = picture(tiling.svg);
    this.frames = [...this.drawing.querySelectorAll(".buffer")].map((group) => {
      const frame = group.querySelector("svg");
      const size = ["width", "height"].map((side) => +frame.getAttribute(side));
      return { frame, size, slot: +group.dataset.slot, label: group.querySelector("text") };
    });
    this.lines = tiling.source.map((text, at) => h("div", {}, h("span.number", {}, at + 1), codeLine(text)));
    this.listing = h(".listing", {}, this.lines);
    this.status = h(".phase", { role: "status" });
    this.requests = h("select", { ariaLabel: "Which access", onchange: () => this.choose(+this.requests.value) });
    this.warp = h(".warp");
    this.faults = tiling.faults.map((fault) => {
      const jump = button(`${fault.kind} on line ${fault.line}`, "Go to where it happens", () => this.showFault(fault));
      return h(".notice.wrong", {}, fault.step === null ? `${jump.textContent}, in another block:` : jump, " ", fault.message);
    });
    const side = h(".side", {}, this.listing, this.requests, this.warp);
    this.element = h(".pane", {}, this.status, this.faults, h(".halves", {}, h(".drawing", {}, this.drawing), side));
    this.accumulators = tiling.steps.flatMap((step) => step.touches).filter((touch) => touch.buffer === MATRIX_C && touch.writes);
    new ResizeObserver(() => this.reveal()).observe(this.listing); // Nothing can scroll until it is on the page.
  }

  seek(position) {
    position = Math.max(0, Math.min(position, this.count - 1));
    if (position === this.position) return;
    // A step opens on its most wasteful access.
    const waste = this.tiling.steps[position].touches.map(({ cost, least }) => cost.reduce((sum, each, warp) => sum + each - least[warp], 0));
    Object.assign(this, { position, request: Math.max(0, waste.indexOf(Math.max(...waste))) });
  }

  choose(request) {
    this.request = request;
    this.draw();
  }

  showFault(fault) {
    this.view.seek(fault.step);
    this.request = Math.max(0, this.tiling.steps[fault.step].touches.findIndex((touch) => touch.line === fault.line));
    this.view.zoom(this.tiling.levels.length - 1, fault.workers[0]);
  }

  // The workers that are zoomed in on: from the first, up to and without the second.
  get span() {
    const { levels, workers } = this.tiling;
    const size = levels[Math.min(this.view.level, levels.length - 1)].workers;
    const first = Math.min(this.view.unit, Math.ceil(workers.length / size) - 1) * size;
    return [first, first + size];
  }

  // The rectangles that those workers touch, each once.
  cells(touches, buffer, [first, end]) {
    const { patterns, buffers } = this.tiling;
    const found = new Map();
    for (const { start, pattern, rows, columns } of touches.filter((touch) => touch.buffer === buffer)) {
      for (const offset of patterns[pattern].slice(first, end).filter((each) => each >= 0)) {
        const [element, pitch] = [start + offset, buffers[buffer].columns];
        found.set(`${element} ${rows} ${columns}`, { row: Math.floor(element / pitch), column: element % pitch, rows, columns });
      }
    }
    return [...found.values()];
  }

  drawBuffer({ frame, size, slot, label }, number, step, shown) {
    const { name, rows, columns } = this.tiling.buffers[number];
    const { touches } = step;
    const origins = touches.flatMap((touch) => touch.origins);
    const tiles = step.tiles.filter((tile) => tile.buffer === number);
    const layers = {
      others: this.cells([...touches, ...origins], number, [0, Infinity]),
      copied: this.cells(origins, number, this.span),
      read: this.cells(touches.filter((touch) => !touch.writes), number, this.span),
      written: this.cells(touches.filter((touch) => touch.writes), number, this.span),
      tiles,
      chosen: [],
    };
    const narrowed = this.span[1] - this.span[0] < this.tiling.workers.length;
    if (narrowed) layers.chosen = number === MATRIX_C ? this.cells(this.accumulators, number, this.span) : this.cells(shown, number, this.span);
    for (const [layer, cells] of Object.entries(layers)) frame.querySelector(`.${layer}`).setAttribute("d", cells.map(outline).join(""));

    // Zooming shows the innermost tile of the levels down to the chosen one, as large as there is room for.
    const tile = tiles.findLast(({ level }) => level <= this.view.level);
    const part = tile ?? { row: 0, column: 0, rows, columns };
    const cell = Math.min(slot / Math.max(part.rows, part.columns), 14);
    const [width, height] = tile ? [part.columns * cell, part.rows * cell] : size;
    const box = { width, height, viewBox: `${part.column} ${part.row} ${part.columns} ${part.rows}` };
    for (const [key, value] of Object.entries(box)) frame.setAttribute(key, value);
    frame.querySelector(".mesh").setAttribute("opacity", +(Math.min(width / part.columns, height / part.rows) >= 3));
    label.dataset.whole ??= label.textContent;
    label.textContent = tile ? `${name}[${part.row}:${part.row + part.rows}, ${part.column}:${part.column + part.columns}]` : label.dataset.whole;
  }

  // What one worker has read in this step, or in the load just before it, and the accumulators that it keeps.
  drawRegisters() {
    const { steps, workers, levels, buffers } = this.tiling;
    const [worker, step] = [this.span[0], steps[this.position]];
    const reading = step.phase === "multiply" && !step.touches.length ? (steps[this.position - 1] ?? step) : step;
    const held = reading.touches.filter((touch) => !touch.writes).flatMap((touch) => (touch.buffer > MATRIX_C ? touch.origins : touch));
    const shapes = [tilingLabel(0, 15, `registers of ${levels.at(-1).name} ${workers[worker]}, during this step`, "faint")];
    [held, held, this.accumulators].forEach((touches, matrix) => {
      const cells = this.cells(touches, matrix, [worker, worker + 1]);
      const count = cells.reduce((sum, { rows, columns }) => sum + rows * columns, 0);
      const [left, { name }] = [matrix * 152, buffers[matrix]];
      const what = count === 1 ? `${name}[${cells[0].row}, ${cells[0].column}]` : `${count} of ${name}`;
      shapes.push(tilingLabel(left, 32, matrix === MATRIX_C ? `accumulator${count === 1 ? ":" : "s:"} ${what}` : count ? what : "", "ink"));
      const across = matrix === MATRIX_C ? Math.max(levels.at(-1).columns, Math.ceil(count / 4)) : 16;
      const fill = matrix < MATRIX_C ? "fill-value" : ["multiply", "store"].includes(step.phase) ? "fill-gradient" : "fill-line";
      for (let at = 0; at < Math.min(count, 64); at++)
        shapes.push(shape("rect", { class: fill, x: left + (at % across) * 8, y: 38 + Math.floor(at / across) * 8, width: 7, height: 7 }));
    });
    this.drawing.querySelector(".registers").replaceChildren(...shapes);
  }

  drawRequest(requests) {
    const { buffers, patterns } = this.tiling;
    const words = ({ line, writes, buffer }, at) => `Access ${at + 1} of ${requests.length}: line ${line} ${writes ? "writes" : "reads"} ${buffers[buffer].name}`;
    this.requests.replaceChildren(...requests.map((touch, at) => h("option", { value: at }, words(touch, at))));
    Object.assign(this.requests, { value: this.request, hidden: !requests.length });
    const touch = requests[this.request];
    const warp = Math.floor(this.span[0] / WARP);
    this.warp.replaceChildren(...(touch ? warpRequest(touch, buffers[touch.buffer], touch.buffer > MATRIX_C, patterns[touch.pattern], warp, this.span) : []));
  }

  reveal() {
    const line = this.listing.querySelector(".wrong") ?? this.listing.querySelector(".asking") ?? this.listing.querySelector(".lit");
    if (line) this.listing.scrollTop = line.offsetTop - this.listing.clientHeight / 2 + 20;
  }

  draw() {
    const { tiling, position } = this;
    const step = tiling.steps[position];
    const requests = step.touches.some((touch) => touch.cost.length) ? step.touches : [];
    const shown = requests.slice(this.request, this.request + 1);
    this.status.replaceChildren(h("span.counter", {}, `${position + 1} / ${this.count}`), step.words);
    this.frames.forEach((frame, number) => this.drawBuffer(frame, number, step, shown));
    for (const arrow of this.drawing.querySelectorAll(".arrow")) arrow.setAttribute("opacity", tiling.flows[position].includes(arrow.dataset.flow) ? 1 : 0.15);
    this.drawRegisters();
    this.drawRequest(requests);
    const faults = tiling.faults.filter((fault) => fault.step === position);
    this.faults.forEach((notice, at) => notice.classList.toggle("now", faults.includes(tiling.faults[at])));
    this.lines.forEach((line, at) => {
      line.classList.toggle("lit", step.lines.includes(at + 1));
      line.classList.toggle("asking", shown[0]?.line === at + 1);
      line.classList.toggle("wrong", faults.some((fault) => fault.line === at + 1));
    });
    this.reveal();
  }
}
