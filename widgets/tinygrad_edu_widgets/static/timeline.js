// The Timeline pane: phases, modules, calls and kernels on one axis of time, above a list of the same.

import { button, fill, h, LongList, label, pannable, shape, switcher } from "./dom.js";
import { bytes, clamp, counted, cut, duration, largest, ticks, total } from "./format.js";

export const PHASES = {
  forward: "value",
  compute: "value",
  backward: "gradient",
  transfer: "gradient",
  optimizer: "update",
  wait: "faint",
};
const [TRACK, AXIS] = [26, 24];

export class TimelinePane {
  constructor(bench) {
    const { data, kernels, moments } = bench.scene;
    this.bench = bench;
    this.name = "Timeline";
    const phaseOf = ({ moment, op }) => moments[moment]?.phase ?? (op.endsWith(" backward") ? "backward" : "forward");
    const spans = kernels.map((each) => [
      each.start,
      each.start + each.seconds,
      each.op,
      phaseOf(each),
      each.items.at(-1) ?? -1,
    ]);
    this.tracks = [...(data.tracks ?? []), ...(spans.length ? [{ name: "kernels", spans, isKernels: true }] : [])];
    this.end = largest([1e-9, ...this.tracks.map(({ spans }) => largest(spans.map((span) => span[1])))]);
    this.range = [0, this.end];
    this.left = 14 + 7 * largest(this.tracks.map(({ name }) => name.length));
    this.ops = [...Map.groupBy(kernels.keys(), (id) => kernels[id].op)].map(([op, ids]) => ({
      op,
      ids,
      seconds: total(ids.map((id) => kernels[id].seconds)),
    }));
    this.ops.sort((a, b) => b.seconds - a.seconds);
    this.lists = [moments.length && "Calls", kernels.length && "By op", kernels.length && "Kernels"].filter(Boolean);
    this.listed = this.lists[0];
    this.followed = "";

    this.tools = h(".tools");
    this.svg = shape("svg", {
      class: "tracks",
      height: AXIS + TRACK * this.tracks.length + 4,
      role: "img",
      "aria-label": "Timeline",
    });
    this.list = new LongList("Calls");
    this.element = h(".pane.column", {}, this.tools, this.svg, this.lists.length > 0 && this.list.element);
    pannable(
      this.svg,
      (dx) => this.move(1, -dx / this.width),
      (factor, x) => this.move(factor, ((x - this.left) / this.width) * (1 - 1 / factor)),
    );
    this.keys = { f: () => this.move(0, 0), "+": () => this.zoom(2), "-": () => this.zoom(0.5) };
  }

  get width() {
    return this.element.clientWidth - this.left - 14;
  }

  // `shift` is a share of what is in sight.
  move(factor, shift) {
    const [from, to] = this.range;
    const length = clamp((to - from) / factor, 1e-6, this.end);
    const start = clamp(from + shift * (to - from), 0, this.end - length);
    this.range = [start, start + length];
    this.draw();
  }

  zoom(factor) {
    const [from, to] = this.range;
    const middle = this.chosenSpan()?.[0] ?? (from + to) / 2;
    this.move(factor, (middle - from) / (to - from) - 0.5 / factor);
  }

  chooserFor({ isKernels, isMoments }) {
    const { scene, state, items } = this.bench;
    const { kind, id } = state.selection ?? {};
    const inside = scene.among(items);
    if (kind === "kernel") return (_, at) => (isKernels ? at === id : isMoments && at === scene.kernels[id].moment);
    if (kind === "moment") return (_, at) => (isKernels ? scene.kernels[at].moment === id : isMoments && at === id);
    return (span, at) =>
      isKernels ? scene.kernels[at].items.some(inside) : isMoments ? inside(span[4]) : items.includes(span[4]);
  }

  chosenSpan() {
    return this.tracks
      .toReversed()
      .map((track) => track.spans.find(this.chooserFor(track)))
      .find(Boolean);
  }

  draw() {
    const { bench } = this;
    const selected = JSON.stringify(bench.state.selection);
    const span = selected !== this.followed && this.chosenSpan();
    this.followed = selected;
    if (span && (span[1] < this.range[0] || span[0] > this.range[1])) return this.zoom(1);
    const [from, to] = this.range;
    const { left, width } = this;
    const x = (time) => left + clamp((time - from) / (to - from), 0, 1) * width;
    const marks = ticks(from, to, 6);
    const words = (tick) =>
      from && new Set(marks.map(duration)).size < marks.length && tick !== marks[0]
        ? `+${duration(tick - marks[0])}`
        : tick
          ? duration(tick)
          : "0";
    const axis = marks.map((tick) => [
      shape("path", { class: "line-rule", d: `M${x(tick)} 4V${AXIS + TRACK * this.tracks.length}` }),
      x(tick) + 60 < this.left + this.width && label(x(tick) + 4, 15, words(tick), "faint"),
    ]);
    const now = this.tracks.find(({ isMoments }) => isMoments)?.spans[bench.cursor - 1]?.[1];
    const cursor =
      now >= from &&
      now <= to &&
      shape("path", { class: "now", d: `M${x(now)} ${AXIS - 4}v${TRACK * this.tracks.length + 6}` });
    fill(
      this.svg,
      axis,
      this.tracks.map((track, row) => this.track(track, AXIS + row * TRACK, x)),
      cursor,
    );

    const choose = (name) => {
      this.listed = name;
      this.draw();
    };
    const zooms = [
      button("−", "Zoom out (-)", this.keys["-"]),
      button("+", "Zoom in (+, or Ctrl and the wheel)", this.keys["+"]),
      button("Fit", "Show all (F)", this.keys.f),
    ];
    const { kernels, data } = bench.scene;
    const summary = kernels.length
      ? `${counted(kernels.length, "kernel")} take ${duration(total(this.ops.map(({ seconds }) => seconds)))} of ${duration(this.end)}`
      : data.caption;
    fill(
      this.tools,
      this.lists.length > 1 && switcher(this.lists, this.listed, choose),
      h("span.faint.grow", {}, summary),
      zooms,
    );
    if (this.listed) this.drawList();
  }

  // Spans that share a pixel are drawn as one, so that the work does not grow with their number.
  track(track, y, x) {
    const { bench } = this;
    const [isChosen, drawn] = [this.chooserFor(track), []];
    let [reached, chosenTo] = [-Infinity, -Infinity];
    for (const [at, span] of track.spans.entries()) {
      if (span[1] < this.range[0] || span[0] > this.range[1]) continue;
      const [left, right, isLit] = [x(span[0]), x(span[1]), isChosen(span, at)];
      if (right < (isLit ? chosenTo : reached) + 1) continue;
      reached = Math.max(right, left + 1);
      if (isLit) chosenTo = reached;
      const selection = track.isKernels
        ? { kind: "kernel", id: at }
        : track.isMoments
          ? { kind: "moment", id: at }
          : span[4] >= 0
            ? { kind: "item", id: span[4] }
            : null;
      const box = {
        x: left,
        y,
        width: Math.max(right - left - 0.5, isLit ? 3 : 1),
        height: TRACK - 4,
        rx: right - left > 8 ? 3 : 0,
      };
      const tip = shape("title", {}, `${span[2]}: ${duration(span[1] - span[0])}`);
      drawn.push(
        shape(
          "rect",
          { ...box, class: `area span ${isLit ? "chosen" : PHASES[span[3]]}`, onclick: () => bench.select(selection) },
          tip,
        ),
      );
      if (right - left > 28) drawn.push(label(left + 4, y + 15, cut(span[2], right - left - 6)));
    }
    return [label(this.left - 6, y + 15, track.name, "faint prose", "end"), drawn];
  }

  drawList() {
    const { bench } = this;
    const { scene } = bench;
    const { kernels, moments } = scene;
    const row = (isChosen, selection, phase, cells) =>
      h(
        `.row.${isChosen ? "chosen" : ""}`,
        { onclick: () => bench.select(selection) },
        h(`span.swatch.${PHASES[phase]}`),
        cells,
      );
    const figure = (text) => h("span.figure", {}, text);
    const track = this.tracks.find((each) => (this.listed === "Calls" ? each.isMoments : each.isKernels));
    const isChosen = this.chooserFor(track);
    if (this.listed === "By op") {
      const isLit = ({ ids }) => ids.some((id) => isChosen(track.spans[id], id));
      const ofOp = (at) => {
        const { op, ids, seconds } = this.ops[at];
        const slowest = ids.reduce((most, id) => (kernels[id].seconds > kernels[most].seconds ? id : most));
        const bar = h("span.bar", {}, h("span", { style: `width: ${(100 * seconds) / this.ops[0].seconds}%` }));
        return row(isLit(this.ops[at]), { kind: "kernel", id: slowest }, track.spans[slowest][3], [
          h("code.grow", {}, op),
          bar,
          figure(counted(ids.length, "kernel")),
          figure(duration(seconds)),
        ]);
      };
      return this.list.show(this.ops.length, ofOp, this.ops.findIndex(isLit));
    }
    const ofSpan = (at) => {
      const [start, end, name, phase, item] = track.spans[at];
      const where = track.isKernels
        ? kernels[at].shapes
        : item < 0
          ? ""
          : (scene.item(item).module ?? scene.name(item));
      const cells = [
        h("code.op", {}, name),
        h("code.grow.faint", {}, where),
        figure(bytes((track.isKernels ? kernels : moments)[at].nbytes)),
        figure(duration(end - start)),
      ];
      return row(isChosen(track.spans[at], at), { kind: track.isKernels ? "kernel" : "moment", id: at }, phase, cells);
    };
    return this.list.show(track.spans.length, ofSpan, track.spans.findIndex(isChosen));
  }
}
