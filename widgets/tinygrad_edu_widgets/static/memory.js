// The Memory pane: each buffer as a rectangle of address against time, and beside it all that are alive at the cursor.

import { button, fill, h, LongList, label, pannable, shape, switcher } from "./dom.js";
import { bytes, clamp, counted, cut, largest, shapeText, ticks, total } from "./format.js";
import { factList } from "./tensor.js";

/** From the bottom of a stack up, each with its colour. */
export const ROLES = {
  parameter: "line",
  "optimizer state": "update",
  "other state": "rule",
  activation: "value",
  gradient: "gradient",
  scratch: "faint",
};
const [PLOT_LEFT, PLOT_TOP, PLOT_BOTTOM] = [66, 44, 24];

// For each moment at which something changes: the time, the total, and the bytes of each role.
export function usage(layout) {
  if (layout.usage) return layout.usage;
  const changes = layout.buffers
    .flatMap(({ born, dies, role, nbytes }) => [
      [born, role, nbytes],
      [dies, role, -nbytes],
    ])
    .sort((a, b) => a[0] - b[0] || a[2] - b[2]);
  const [now, points] = [{}, [{ time: 0, sum: 0, roles: {} }]];
  for (const [time, role, by] of changes) {
    now[role] = (now[role] ?? 0) + by;
    const sum = points.at(-1).sum + by;
    if (points.at(-1).time === time) points.pop();
    points.push({ time, sum, roles: { ...now } });
  }
  const peak = points.reduce((most, point) => (point.sum > most.sum ? point : most));
  layout.usage = { points, peak, outside: total(layout.outside.map(([, nbytes]) => nbytes)) };
  return layout.usage;
}

// A run's cursor stands between two calls. A layout's stands on the allocation or the kernel that has just been.
export const timeAt = (layout, cursor) => (layout.unit === "call" ? cursor : Math.max(cursor, 1) - 0.5);
export const usageAt = (layout, time) => usage(layout).points.findLast((point) => point.time <= time);

// The roles, stacked against time. Each column of pixels shows the fullest moment in it.
export function stacked(layout, range, x, y, width) {
  const [from, to] = range;
  const { points } = usage(layout);
  const columns = new Map();
  for (const [at, point] of points.entries()) {
    if ((points[at + 1]?.time ?? Infinity) < from || point.time > to) continue;
    const column = Math.round(clamp(((point.time - from) / (to - from)) * width, 0, width));
    const known = columns.get(column);
    columns.set(column, { fullest: known && known.fullest.sum > point.sum ? known.fullest : point, last: point });
  }
  const corners = [...columns].flatMap(([column, { fullest, last }]) => [
    [column, fullest],
    [Math.min(column + 1, width), last],
  ]);
  const [outside, roles] = [Object.fromEntries(layout.outside), Object.keys(ROLES)];
  const areas = roles.map((role, at) => {
    const height = (point) =>
      total(roles.slice(0, at + 1).map((each) => (point.roles[each] ?? 0) + (outside[each] ?? 0)));
    const outline = corners.map(([column, point]) => `H${x + column}V${y(height(point)).toFixed(1)}`).join("");
    return (
      (outside[role] || points.some((point) => point.roles[role])) &&
      shape("path", { class: `area ${ROLES[role]}`, d: `M${x} ${y(0)}${outline}H${x + width}V${y(0)}z` })
    );
  });
  return areas.filter(Boolean).reverse();
}

export class MemoryPane {
  constructor(bench) {
    this.bench = bench;
    this.name = "Memory";
    this.layouts = bench.scene.data.memory;
    this.tools = h(".tools");
    this.totals = h(".legend");
    this.svg = shape("svg", { class: "canvas", role: "img", "aria-label": "Memory against time" });
    this.element = h(".pane.column", {}, this.tools, this.totals, h(".grow", {}, this.svg));
    this.list = new LongList("Buffers");
    this.about = h(".about");
    this.side = h("section.detail.column", {}, this.about, this.list.element);
    this.isPlaced = this.layouts.every(({ buffers }) => buffers.every(({ offset }) => offset !== null));
    this.mode = this.isPlaced ? "Buffers" : "Totals";
    this.listed = "Alive now";
    this.window = { scale: 1, x: 0, y: 0 }; // Its corner is a share of the whole plot.
    this.plot = [1, 1];
    pannable(
      this.svg,
      (dx, dy) => this.move(1, -dx / this.plot[0], dy / this.plot[1]),
      (factor, x, y) => this.zoom(factor, x, y),
    );
    this.keys = { f: () => this.move(0, 0, 0), "+": () => this.zoomOnChoice(2), "-": () => this.zoomOnChoice(0.5) };
  }

  get current() {
    return this.bench.state.layout ?? 0;
  }

  move(factor, dx, dy) {
    const scale = clamp(this.window.scale * factor, 1, 1e6);
    const within = (corner) => clamp(corner, 0, 1 - 1 / scale);
    this.window = {
      scale,
      x: within(this.window.x + dx / this.window.scale),
      y: within(this.window.y + dy / this.window.scale),
    };
    this.draw();
  }

  zoom(factor, x, y) {
    const shares = [((x - PLOT_LEFT) % (this.plot[0] + 16)) / this.plot[0], 1 - (y - PLOT_TOP) / this.plot[1]];
    this.move(factor, ...shares.map((share) => clamp(share, 0, 1) * (1 - 1 / factor)));
  }

  zoomOnChoice(factor) {
    const { kind, layout, id } = this.bench.state.selection ?? {};
    const { buffers, length } = this.layouts[layout ?? this.current];
    const middle =
      kind === "buffer"
        ? [
            (buffers[id].born + Math.min(buffers[id].dies, length)) / 2 / length,
            (buffers[id].offset + buffers[id].nbytes / 2) / this.top,
          ]
        : [this.bench.cursor / length, 0];
    const { scale, x, y } = this.window;
    this.move(factor, (middle[0] - x) * scale - 0.5 / factor, (middle[1] - y) * scale - 0.5 / factor);
  }

  get top() {
    return largest([
      1,
      ...this.layouts.map((layout) =>
        this.mode === "Buffers" ? layout.needs : usage(layout).peak.sum + usage(layout).outside,
      ),
    ]);
  }

  isChosen(layout) {
    const { selection } = this.bench.state;
    const inside = this.bench.scene.among(this.bench.items);
    return (buffer, id) =>
      selection?.kind === "buffer" ? selection.layout === layout && selection.id === id : inside(buffer.item);
  }

  draw() {
    const layout = this.layouts[this.current];
    const now = usageAt(layout, timeAt(layout, this.bench.cursor));
    const change = (name) => (value) => {
      this[name] = value;
      this.draw();
    };
    const zooms = [
      button("−", "Zoom out (-)", this.keys["-"]),
      button("+", "Zoom in (+, or Ctrl and the wheel)", this.keys["+"]),
      button("Fit", "Show all (F)", this.keys.f),
    ];
    fill(
      this.tools,
      this.isPlaced && switcher(["Buffers", "Totals"], this.mode, change("mode")),
      h("span.faint.grow", {}, layout.caption ?? ""),
      zooms,
    );
    const outside = Object.fromEntries(layout.outside);
    const roles = Object.keys(ROLES).filter(
      (role) => outside[role] || layout.buffers.some((buffer) => buffer.role === role),
    );
    fill(
      this.totals,
      roles.map((role) =>
        h(
          "span",
          {},
          h(`span.swatch.${ROLES[role]}`),
          `${role} `,
          h("b", {}, bytes((now.roles[role] ?? 0) + (outside[role] ?? 0))),
        ),
      ),
    );

    const { clientWidth, clientHeight } = this.svg.parentElement;
    this.plot = [(clientWidth - PLOT_LEFT) / this.layouts.length - 16, clientHeight - PLOT_TOP - PLOT_BOTTOM];
    const { scale, y: low } = this.window;
    const range = this.mode === "Buffers" ? [low * this.top, (low + 1 / scale) * this.top] : [0, this.top];
    const y = (nbytes) => PLOT_TOP + this.plot[1] * (1 - (nbytes - range[0]) / (range[1] - range[0]));
    const marks = ticks(range[0], range[1], 6).filter(Number.isInteger);
    const words = (tick) =>
      (new Set(marks.map(bytes)).size < marks.length ? `+${bytes(tick - marks[0])}` : tick ? bytes(tick) : "0").replace(
        "bytes",
        "B",
      );
    fill(
      this.svg,
      marks.map((tick) => label(PLOT_LEFT - 6, y(tick) + 4, words(tick), "faint", "end")),
      this.layouts.map((_, at) => this.panel(at, y)),
    );
    this.drawSide(change);
  }

  panel(at, y) {
    const { bench } = this;
    const layout = this.layouts[at];
    const [[width, height], left] = [this.plot, PLOT_LEFT + at * (this.plot[0] + 16)];
    const range = [this.window.x * layout.length, (this.window.x + 1 / this.window.scale) * layout.length];
    const x = (time) => left + clamp((time - range[0]) / (range[1] - range[0]), 0, 1) * width;
    const [isChosen, { peak, outside }] = [this.isChosen(at), usage(layout)];
    const [rectangles, chosen] = [[], []];
    for (const [id, buffer] of this.mode === "Buffers" ? layout.buffers.entries() : []) {
      const [top, bottom] = [buffer.offset + buffer.nbytes, buffer.offset].map((offset) =>
        clamp(y(offset), PLOT_TOP, PLOT_TOP + height),
      );
      const box = { x: x(buffer.born), y: top, width: x(buffer.dies) - x(buffer.born), height: bottom - top };
      const isLit = isChosen(buffer, id);
      // What is smaller than a pixel is drawn once it is zoomed in on.
      if (!box.width || !box.height || (!isLit && layout.buffers.length > 2000 && box.width * box.height < 2)) continue;
      const selection = { kind: "buffer", layout: at, id };
      const events = {
        onclick: () => bench.select(selection),
        onpointerenter: () => bench.preview(selection),
        onpointerleave: () => bench.preview(null),
      };
      const drawn = shape(
        "rect",
        {
          ...box,
          height: Math.max(box.height, isLit ? 3 : 0.6),
          class: `area buffer ${isLit ? "chosen" : ROLES[buffer.role]}`,
          ...events,
        },
        shape("title", {}, `${buffer.name}, ${bytes(buffer.nbytes)}`),
      );
      (isLit ? chosen : rectangles).push(
        drawn,
        box.height >= 15 && label(box.x + 4, top + box.height / 2 + 4, cut(buffer.name, box.width - 8)),
      );
    }
    const line = (time, classes) =>
      time >= range[0] && time <= range[1] && shape("path", { class: classes, d: `M${x(time)} ${PLOT_TOP}v${height}` });
    const needs =
      layout.unit === "call"
        ? `peak ${bytes(peak.sum + outside)}, with what was there before`
        : `needs ${bytes(layout.needs)}, ${bytes(peak.sum)} alive`;
    const head = shape(
      "g",
      { class: "clickable", onclick: () => bench.showLayout(at) },
      label(left, 18, cut(layout.title, width, 8), `title ${at === this.current ? "ink" : "faint"}`),
      label(left, 35, cut(needs, width, 6.3), "faint prose"),
    );
    return [
      head,
      shape("rect", { class: "plot", x: left, y: PLOT_TOP, width, height }),
      this.mode === "Buffers" ? [rectangles, chosen] : stacked(layout, range, left, y, Math.round(width)),
      line(peak.time + (layout.unit === "call" ? 0 : 0.5), "peak"),
      at === this.current && line(timeAt(layout, bench.cursor), "now"),
      label(
        left + width,
        PLOT_TOP + height + 16,
        cut(`${counted(layout.length, layout.unit)} →`, width, 6.3),
        "faint prose",
        "end",
      ),
    ];
  }

  drawSide(change) {
    const { bench } = this;
    const [layout, selection] = [this.layouts[this.current], bench.state.selection];
    const [time, isChosen] = [timeAt(layout, bench.cursor), this.isChosen(this.current)];
    const { buffers } = layout;
    const isListed = (id) =>
      this.listed === "All" || (buffers[id].born <= time && time < buffers[id].dies) || isChosen(buffers[id], id);
    const ids = [...buffers.keys()].filter(isListed).sort((a, b) => buffers[b].nbytes - buffers[a].nbytes);
    const chosen = selection?.kind === "buffer" && this.layouts[selection.layout].buffers[selection.id];
    fill(
      this.about,
      chosen && [
        h(".heading", {}, h("h3", {}, "Buffer"), h("code.name", {}, chosen.name)),
        factList([
          ["size", `${bytes(chosen.nbytes)}${chosen.shape ? `, ${shapeText(chosen.shape)}` : ""}`],
          ["role", chosen.role],
          chosen.reason && ["alive", chosen.reason],
        ]),
      ],
      h(
        ".heading",
        {},
        h("h3", {}, counted(ids.length, "buffer")),
        switcher(["Alive now", "All"], this.listed, change("listed")),
      ),
    );
    const row = (at) => {
      const [id, buffer] = [ids[at], buffers[ids[at]]];
      const about = {
        title: `${buffer.name}\n${buffer.reason}`,
        onclick: () => bench.select({ kind: "buffer", layout: this.current, id }),
      };
      // The end of a parameter's path says the most, so it is the start that is cut.
      const name = h(`code.grow.${buffer.name.includes(" ") ? "" : "path"}`, {}, h("bdi", {}, buffer.name));
      const cells = [
        h(`span.swatch.${ROLES[buffer.role]}`),
        name,
        h("span.faint", {}, buffer.shape?.join("×")),
        h("span.figure", {}, bytes(buffer.nbytes)),
      ];
      return h(`.row.${isChosen(buffer, id) ? "chosen" : ""}`, about, cells);
    };
    this.list.show(
      ids.length,
      row,
      ids.findIndex((id) => isChosen(buffers[id], id)),
    );
  }

  // An allocator's books have only the line of each buffer.
  code() {
    if (this.bench.scene.data.graphs) return null;
    const { kind, layout, id } = this.bench.state.selection ?? {};
    return {
      title: "",
      rows: kind === "buffer" ? [{ number: "", text: this.layouts[layout].buffers[id].source, classes: "lit" }] : [],
    };
  }
}
