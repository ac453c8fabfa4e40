// Each view, by the name that a record's `for_widget` gives. It is a function of that data and of the host.

import { Explorer } from "./explorer.js";
import { stridesView } from "./strides.js";
import { tilingView } from "./tiling.js";

export const VIEWS = {
  graph: (start, host) => new Explorer(host, start).element,
  strides: stridesView,
  tiling: tilingView,
};
