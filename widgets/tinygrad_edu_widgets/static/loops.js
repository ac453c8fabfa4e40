// The pane for a user's own loop nests: each access in turn, and whether it hits in a cache of the chosen size.

import { fill, h, label, shape } from "./dom.js";
import { clamp, cut, largest } from "./format.js";

const [CACHE_LINE, TRAIL] = [64, 24];

const sizeText = (nbytes) => (nbytes < 1024 ? `${nbytes} bytes` : `${nbytes / 1024} KiB`);
const figure = (count) => count.toLocaleString("en");

// A long vector is wrapped, and further dimensions are stacked.
function columnsOf({ shape: sizes, cache_lines: { length } }) {
  return sizes.length > 1 ? sizes.at(-1) : Math.min(length, Math.max(32, 16 * Math.floor(Math.sqrt(length) / 16)));
}

function elementText({ arrays, which, elements }, at) {
  const { name, shape: sizes } = arrays[which[at]];
  const index = sizes.map(
    (size, dim) => Math.floor(elements[at] / sizes.slice(dim + 1).reduce((a, b) => a * b, 1)) % size,
  );
  return `${name}[${index.join(", ")}]`;
}

// The elements for which `isLit` holds, with neighbours in a row as one rectangle.
function cellsWhere(array, isLit) {
  const [columns, { length }] = [columnsOf(array), array.cache_lines];
  let path = "";
  for (let at = 0; at < length; at++) {
    if (!isLit(at)) continue;
    const first = at;
    while ((at + 1) % columns && at + 1 < length && isLit(at + 1)) at++;
    path += `M${first % columns} ${Math.floor(first / columns)}h${at + 1 - first}v1H${first % columns}z`;
  }
  return path;
}

export class LoopsPane {
  constructor(bench) {
    this.bench = bench;
    this.name = "Loops";
    this.nests = bench.scene.data.loops;
    this.chosen = 0; // The one whose source is shown.
    this.pictures = h(".tilings.grow");
    const key = (colour, words) => h("span", {}, h(`span.swatch.solid.${colour}`), words);
    const legend = [
      key("value", "read"),
      key("gradient", "written"),
      key("chosen", "in the cache"),
      key("line", "used before"),
    ];
    this.element = h(".pane.column", {}, h(".tools", {}, h("span.legend.grow.end", {}, legend)), this.pictures);
    this.side = h("section.detail");
    this.keys = {};

    const most = largest(this.nests.flatMap(({ arrays }) => arrays.map((array) => largest(array.cache_lines))));
    const powers = Array.from({ length: Math.ceil(Math.log2(most + 1)) + 1 }, (_, at) => CACHE_LINE * 2 ** at);
    this.sizes = [...new Set([...powers, this.nests[0].cache_bytes])].sort((a, b) => a - b);
    this.slider = h("input", { type: "range", min: 0, max: this.sizes.length - 1, ariaLabel: "Cache size" });
    this.slider.value = this.sizes.indexOf(this.size);
    this.slider.oninput = () => bench.change({ cacheBytes: this.sizes[this.slider.value] });
    this.shownSize = h("code");
    this.counts = h("");
    this.side.append(h(".knobs", {}, h("label", {}, h("h3", {}, "Cache"), this.slider, this.shownSize)), this.counts);

    // As a clock.
    this.clock = this;
    this.first = 1;
    this.count = largest(this.nests.map(({ which }) => which.length));
    const longest = this.nests.find(({ which }) => which.length === this.count);
    const kinds = longest.arrays.map(({ name }) => ({ phase: "", colour: "value", label: name }));
    this.segments = longest.which.map((array) => kinds[array]);
  }

  get position() {
    return this.bench.cursor;
  }

  seek(position) {
    this.bench.change({ cursor: clamp(position, 1, this.count) });
  }

  get size() {
    return this.bench.state.cacheBytes ?? this.nests[0].cache_bytes;
  }

  // An access hits if fewer other lines have been used since its own was than the cache holds.
  misses({ distances }, at, size = this.size) {
    return distances[at] < 0 || distances[at] >= size / CACHE_LINE;
  }

  tally(nest, keys) {
    const found = new Map();
    const { size } = this;
    for (let at = 0; at < keys.length; at++) {
      if (!found.has(keys[at])) found.set(keys[at], { all: 0, missed: 0 });
      const counts = found.get(keys[at]);
      counts.all++;
      if (this.misses(nest, at, size)) counts.missed++;
    }
    return found;
  }

  endOf({ which }) {
    return Math.min(this.position, which.length);
  }

  code() {
    const nest = this.nests[this.chosen];
    const [byLine, now] = [this.tally(nest, nest.lines), nest.lines[this.endOf(nest) - 1]];
    const row = (text, at) => {
      const after = byLine.has(at + 1) && h("span.misses", {}, `${figure(byLine.get(at + 1).missed)} miss`);
      return { number: at + 1, text, classes: at + 1 === now ? "lit.main" : "", after };
    };
    return { title: h("span.faint", {}, nest.name), rows: nest.source.map(row) };
  }

  draw() {
    const panels = this.nests.map((nest, at) => {
      const last = this.endOf(nest) - 1;
      const words = `${nest.writes[last] ? "writes" : "reads"} ${elementText(nest, last)}: ${this.misses(nest, last) ? "a miss" : "a hit"}`;
      const onclick = () => {
        this.chosen = at;
        this.bench.draw();
      };
      const classes = `.tiling.column.${this.nests.length > 1 && at === this.chosen ? "chosen" : ""}`;
      return h(
        classes,
        { onclick },
        h("code.strong", {}, nest.name),
        h(".phase", { role: "status" }, words),
        h(".grow.room"),
      );
    });
    fill(this.pictures, panels);
    for (const [at, { lastChild: room }] of panels.entries())
      room.append(this.arrays(this.nests[at], room.clientWidth, room.clientHeight));

    this.shownSize.textContent = sizeText(this.size);
    const table = (nest) => {
      const rows = [...this.tally(nest, nest.which)].sort(([a], [b]) => a - b);
      const missed = rows.reduce((sum, [, counts]) => sum + counts.missed, 0);
      const flow = (name, words) => h(".flow", {}, h("code", {}, name), h("span", {}, words));
      return [
        flow(h("b", {}, nest.name), h("b.total", {}, `${figure(missed)} of ${figure(nest.which.length)} miss`)),
        rows.map(([array, counts]) =>
          flow(`\u00a0 ${nest.arrays[array].name}`, `${figure(counts.missed)} of ${figure(counts.all)}`),
        ),
      ];
    };
    const model = "A model: lines of 64 bytes, any line in any place, and the one used longest ago is dropped.";
    fill(this.counts, this.nests.map(table), h("p.faint.hint", {}, model));
  }

  arrays(nest, width, height) {
    const { arrays, which, elements, writes } = nest;
    const [end, room, cached] = [this.endOf(nest), this.size / CACHE_LINE, new Set()];
    const used = arrays.map(({ cache_lines: { length } }) => new Uint8Array(length));
    for (let at = end - 1; at >= 0; at--) {
      used[which[at]][elements[at]] = 1;
      if (cached.size < room) cached.add(arrays[which[at]].cache_lines[elements[at]]);
    }
    const slotFor = (across) => [width / across, height / Math.ceil(arrays.length / across)];
    const sides = arrays.map((_, at) => Math.min(...slotFor(at + 1)));
    const across = sides.indexOf(largest(sides)) + 1;
    const slot = slotFor(across);
    const one = (array, index) => {
      const columns = columnsOf(array);
      const rows = Math.ceil(array.cache_lines.length / columns);
      const cell = Math.min((slot[0] - 12) / columns, (slot[1] - 28) / rows, 22);
      const [x, y] = [(index % across) * slot[0], Math.floor(index / across) * slot[1] + 18];
      const recent = [];
      for (let at = end - 1; at >= 0 && recent.length < TRAIL; at--) if (which[at] === index) recent.push(at);
      const centre = (at) => [
        x + ((elements[at] % columns) + 0.5) * cell,
        y + (Math.floor(elements[at] / columns) + 0.5) * cell,
      ];
      const [cx, cy] = recent.length ? centre(recent[0]) : [];
      return [
        label(x, y - 6, cut(`${array.name} ${array.shape.join("×")}`, slot[0] - 4)),
        shape(
          "g",
          { class: "matrix", transform: `translate(${x} ${y}) scale(${cell})` },
          shape("path", { class: "fill-rule", opacity: 0.55, d: cellsWhere(array, () => true) }),
          shape("path", { class: "others", d: cellsWhere(array, (at) => used[index][at]) }),
          shape("path", { class: "cached", d: cellsWhere(array, (at) => cached.has(array.cache_lines[at])) }),
        ),
        recent.length > 0 && [
          shape("path", { class: "line-ink", fill: "none", opacity: 0.6, d: `M${recent.map(centre).join("L")}` }),
          shape("circle", {
            class: `fill-${writes[recent[0]] ? "gradient" : "value"}`,
            cx,
            cy,
            r: recent[0] === end - 1 ? 6 : 3.5,
          }),
        ],
      ];
    };
    return shape(
      "svg",
      { width, height, role: "img", "aria-label": "The arrays", overflow: "visible" },
      arrays.map(one),
    );
  }
}
