// The Code panel: the user's lines, with those of the selection lit. A click on a line's number sets a breakpoint.

import { button, chooser, fill, h } from "./dom.js";

const ROW = 19; // It scrolls by whole rows, so that none is cut in half.

export class CodePanel {
  constructor(bench) {
    this.bench = bench;
    this.heading = h(".heading");
    this.lines = h(".lines", { ariaLabel: "Code", role: "list" });
    this.element = h("section.code", {}, this.heading, this.lines);
    this.listing = bench.scene.chart.items.findLast(({ span }) => span)?.span[0] ?? 0; // Where the result is made.
    this.revealed = "";
  }

  draw() {
    const { title, rows } = this.bench.pane.code?.() ?? this.ofGraph();
    this.element.hidden = !rows.length;
    fill(this.heading, h("h3", {}, "Code"), title);
    fill(
      this.lines,
      rows.map((row, at) => line(row, at > 0 && row.number !== rows[at - 1].number + 1)),
    );
    const lit =
      this.lines.querySelector(".wrong") ?? this.lines.querySelector(".main") ?? this.lines.querySelector(".lit");
    const { scrollTop, clientHeight } = this.lines;
    const isHidden = lit && (lit.offsetTop < scrollTop || lit.offsetTop + lit.offsetHeight > scrollTop + clientHeight);
    if (isHidden && lit.textContent !== this.revealed)
      this.lines.scrollTop = lit.offsetTop - ROW * Math.max(0, Math.floor((clientHeight - lit.offsetHeight) / 2 / ROW));
    this.revealed = lit?.textContent;
  }

  ofGraph() {
    const { bench } = this;
    const { scene, state } = bench;
    const { listings, items } = scene.chart;
    const spanOf = (id) => items[scene.node(id)].span ?? items[scene.callOf(scene.node(id))].span;
    const main = bench.item === undefined ? undefined : spanOf(bench.item);
    const inside = items[bench.item]?.result === undefined ? () => false : scene.among([bench.item]);
    if (main) this.listing = main[0];
    const listing = Math.min(this.listing, listings.length - 1);
    if (listing < 0) return { title: "", rows: [] };

    const lines = listings[listing].lines.filter(([, text]) => text.trim());
    const indent = Math.min(...lines.map(([, text]) => text.search(/\S/)));
    const rows = lines.map(([number, text]) => {
      const [key, selection] = [[listing, number].join(), { kind: "line", listing, line: number }];
      const [ids, isMain] = [scene.onLine.get(key), main?.[0] === listing && main[1] === number];
      return {
        number,
        key,
        text: text.slice(indent),
        classes: isMain ? "lit.main" : ids?.some((id) => inside(id) || bench.items.includes(id)) ? "lit" : "",
        mark: isMain && state.selection.kind !== "line" && main.slice(2).map((at) => Math.max(0, at - indent)),
        isBreakpoint: state.breakpoints.includes(key),
        onNumber: ids && (() => bench.toggleBreakpoint(key)),
        events: ids && {
          onclick: () => bench.select(selection),
          onpointerenter: () => bench.preview(selection),
          onpointerleave: () => bench.preview(null),
        },
      };
    });
    const choose = (at) => {
      this.listing = at;
      bench.select(null);
    };
    const titles = listings.map(({ title }, at) =>
      title === "a cell" && listings.length > 1 ? `cell ${at + 1} of these` : title.replace("a cell", ""),
    );
    return {
      title: listings.length > 1 ? chooser("File", titles, listing, choose) : h("span.faint", {}, titles[0]),
      rows,
    };
  }

  preview(items) {
    const { scene } = this.bench;
    const keys = new Set(items.map((id) => scene.item(scene.node(id)).span?.slice(0, 2).join()));
    for (const row of this.lines.children) row.classList.toggle("previewed", Boolean(row.key) && keys.has(row.key));
  }
}

// A line that is too long goes on further in than it began.
function line({ number, key, text, classes = "", mark, isBreakpoint, onNumber, events, after }, followsAGap) {
  const start = Math.max(0, text.search(/\S/));
  const [from, to] = mark ? mark.map((at) => Math.max(at, start)) : [start, start];
  const words = [text.slice(start, from), to > from && h("mark", {}, text.slice(from, to)), text.slice(to)];
  const toggle = (event) => {
    event.stopPropagation();
    onNumber();
  };
  const digits = onNumber
    ? Object.assign(button(number, "Stop at this line when running", toggle, "plain.number"), {
        ariaPressed: isBreakpoint,
        ariaLabel: `Break at line ${number}`,
      })
    : h("span.number", {}, number);
  const body = h("span.text", { style: `padding-left: ${start / 2 + 2}ch` }, words);
  return h(
    `.line.${classes}.${followsAGap ? "gap" : ""}.${events ? "ran" : ""}`,
    { role: "listitem", key, ...events },
    digits,
    body,
    after,
  );
}
