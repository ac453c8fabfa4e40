// Each view, by the name that a record's `for_widget` gives. It is a function of that data and of the host.

import { Explorer } from "./explorer.js";
import { h, picture } from "./dom.js";
import { memoryView } from "./memory.js";
import { stridesView } from "./strides.js";
import { tilingView } from "./tiling.js";

// A compiled step has its memory under its graph, and a click on a block shows the kernel that wrote it.
function graphView(start, host) {
  const explorer = new Explorer(host, start);
  return start.memory ? h(".te-pair", {}, explorer.element, memoryView(start.memory, host, explorer.reveal)) : explorer.element;
}

export const VIEWS = {
  graph: graphView,
  memory: memoryView,
  picture: ({ svg }) => h(".te.strides", {}, h(".scroller", {}, picture(svg))),
  strides: stridesView,
  tiling: tilingView,
};
