// The Kernel pane: the kernels of what is selected, with their source or their tiling. Or only tilings, if that is the subject.

import { button, fill, h } from "./dom.js";
import { bytes, duration, number } from "./format.js";
import { factList } from "./tensor.js";
import { Tilings } from "./tilings.js";

const LARGEST = { cpu: 256, cuda: 64 }; // A product's sides are cut to this for its tiling, which follows every access.

export class KernelPane {
  constructor(bench) {
    this.bench = bench;
    this.name = "Kernel";
    this.element = h(".pane.column");
    const { tilings } = bench.scene.data;
    this.tilings = tilings ? new Tilings(bench, tilings) : null;
    this.tiled = null; // The request for the tiling that is shown, and the kernel that it is of.
  }

  get side() {
    return this.tilings?.side;
  }

  get clock() {
    return this.tilings;
  }

  get keys() {
    return this.tilings?.keys ?? {};
  }

  code() {
    return this.tilings?.code();
  }

  // Those of the selection, by their ids.
  get kernels() {
    const { scene, state, items } = this.bench;
    const { kind, id } = state.selection ?? {};
    const inside = scene.among(items);
    const moment = kind === "moment" ? id : kind === "kernel" ? scene.kernels[id].moment : undefined;
    const isOurs = (at) =>
      (kind === "kernel" && at === id) ||
      (moment == null ? scene.kernels[at].items.some(inside) : scene.kernels[at].moment === moment);
    return [...scene.kernels.keys()].filter(isOurs);
  }

  draw() {
    const { bench } = this;
    const { scene, host } = bench;
    const { kernels } = this;
    const answer = this.tiled && kernels.includes(this.tiled.id) && host.peek("tiling", this.tiled.request);
    if (!scene.data.tilings)
      this.tilings = answer && !answer.error ? (this.tilings ?? new Tilings(bench, [answer])) : null;
    if (this.tilings) {
      const back =
        this.tiled &&
        h(
          ".tools",
          {},
          button("‹ Kernels", "Back to the list", () => this.tile(null)),
          h("span.faint.grow", {}, this.tiled.note),
        );
      if (!this.tilings.element.isConnected) fill(this.element, back, this.tilings.element);
      return this.tilings.draw();
    }
    if (scene.data.isCompiled) return fill(this.element, this.source());
    if (!kernels.length)
      return fill(
        this.element,
        h(
          "p.empty",
          {},
          bench.state.selection
            ? "It ran no kernel. A view, for one, needs none."
            : "Select a node, a line or a call, to see its kernels.",
        ),
      );
    const chosen =
      bench.state.selection.kind === "kernel"
        ? bench.state.selection.id
        : kernels.reduce((most, id) => (scene.kernels[id].seconds > scene.kernels[most].seconds ? id : most));
    const row = (id) => {
      const { op, primitive, shapes, seconds } = scene.kernels[id];
      const cells = [
        h("code.op", {}, op),
        h("span.primitive", {}, primitive),
        h("code.grow.faint", {}, shapes),
        h("span.figure", {}, duration(seconds)),
      ];
      return h(`.row.${id === chosen ? "chosen" : ""}`, { onclick: () => bench.select({ kind: "kernel", id }) }, cells);
    };
    const status = this.tiled?.id === chosen && h("p.faint", {}, answer?.error ?? "Following the kernel…");
    return fill(
      this.element,
      h(".about.padded", {}, kernelFacts(scene.kernels[chosen]), this.offer(chosen), status),
      h(".table", {}, kernels.slice(0, 2000).map(row)),
    );
  }

  source() {
    const { scene, host, cursor, item = scene.moments[cursor - 1]?.item } = this.bench;
    if (item === undefined || scene.item(item).kind !== "op")
      return h("p.empty", {}, "Select a kernel in the graph or in the memory, to see its source.");
    if (!scene.isLastGraph) return h("p.empty", {}, "Code is generated only after the last pass.");
    const answer = host.peek("item", { graph: scene.graph, id: item });
    return answer?.generated
      ? h("pre.source", {}, answer.generated)
      : h("p.empty", {}, answer ? (answer.error ?? "No code is generated for this one.") : "…");
  }

  offer(id) {
    const { product, backend } = this.bench.scene.kernels[id];
    if (!product.length) return null;
    const [family, kernel] = backend === "cuda" ? ["cuda", "cuda/warp_tiles"] : ["cpu", "cpu/threads"];
    const [m, n, k] = product.map((side) => Math.min(side, LARGEST[family]));
    const whose =
      backend === "simd"
        ? "The kernel that ran"
        : backend === "cuda"
          ? "A simpler kernel of the same plan"
          : `It ran on ${backend}, which cannot be followed. This is simd’s kernel`;
    const note = `${whose}${[m, n, k].join() === product.join() ? "" : `, on a corner of ${m} × ${n} × ${k}`}.`;
    return button("Show its tiling", note, () => this.tile({ id, note, request: { kernel, m, n, k } }));
  }

  tile(tiled) {
    Object.assign(this, { tiled, tilings: null });
    this.bench.draw();
  }
}

export function kernelFacts({ op, primitive, shapes, seconds, flops, nbytes, backend, serves }) {
  return [
    h(".heading", {}, h("h3", {}, "Kernel"), h("code.name", {}, op)),
    factList([
      ["what", `${primitive} on ${backend}: ${shapes}`],
      ["time", duration(seconds)],
      flops > 0 && ["work", `${flops.toLocaleString("en")} FLOPs, ${number(flops / seconds / 1e9, 3)} GFLOP/s`],
      ["moves", `at least ${bytes(nbytes)}, ${number(nbytes / seconds / 1e9, 3)} GB/s`],
      ...serves.map((words, at) => [at ? "" : "serves", h("code", {}, words)]),
    ]),
  ];
}
