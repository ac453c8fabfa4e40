// One request of one warp: its 32 threads above, and below them the sectors or the banks that their addresses fall in.

import { h, shape } from "./dom.js";

export const WARP = 32;
const [WORDS_IN_SECTOR, BANKS, LANE_WIDTH, WORDS_TOP, WORDS_HEIGHT] = [8, 32, 13, 52, 64];

// Each gives the columns to draw, as lists of words, with null for a word that is moved and that nobody asked for.
function bySector(words) {
  const sectors = [...new Set(words.map((word) => Math.floor(word / WORDS_IN_SECTOR)))];
  const all = (sector) => Array.from({ length: WORDS_IN_SECTOR }, (_, at) => sector * WORDS_IN_SECTOR + at);
  return sectors.map((sector) => all(sector).map((word) => (words.includes(word) ? word : null)));
}

function byBank(words) {
  return Array.from({ length: BANKS }, (_, bank) => words.filter((word) => word % BANKS === bank));
}

function requestInWords(inBanks, cost, least, bytes) {
  const many = (count, one, more = `${one}s`) => `${count} ${count === 1 ? one : more}`;
  if (!cost) return "takes no part.";
  if (inBanks)
    return `needs ${many(cost, "pass", "passes")} through the 32 banks: ${cost > least ? many(cost - least, "bank conflict") : "no conflict"}.`;
  return `wants ${bytes} bytes, and moves ${many(cost, "sector")} of 32 bytes${cost > least ? `, where ${least} would do` : ""}.`;
}

export function warpRequest(touch, buffer, inBanks, pattern, warp, span) {
  const [first, end] = span;
  const share = buffer.itemsize / 4; // Of a word, for one element.
  const starts = pattern
    .slice(warp * WARP, (warp + 1) * WARP)
    .map((offset) => (offset < 0 ? null : Math.floor((buffer.skew + touch.start + offset) * share)));
  const wordsOf = (start) =>
    start === null ? [] : Array.from({ length: Math.ceil(touch.columns * share) }, (_, at) => start + at);
  const words = [...new Set(starts.flatMap(wordsOf))].sort((a, b) => a - b);
  const columns = (inBanks ? byBank : bySector)(words);
  const pitch = (WARP * LANE_WIDTH) / Math.max(columns.length, 8);
  const height = Math.min(8, WORDS_HEIGHT / Math.max(...columns.map((column) => column.length)));
  const colour = touch.writes ? "gradient" : "value";
  const isChosen = (lane) => warp * WARP + lane >= first && warp * WARP + lane < end;

  const shapes = starts.flatMap((start, lane) => {
    const box = shape("rect", {
      x: lane * LANE_WIDTH,
      y: 2,
      width: LANE_WIDTH - 2,
      height: 9,
      class: start === null ? "fill-plain-fill" : `fill-${colour}`,
      opacity: isChosen(lane) ? 1 : 0.35,
    });
    if (start === null) return box;
    const target = (columns.findIndex((column) => column.includes(start)) + 0.5) * pitch - 1;
    return [
      box,
      shape("path", {
        d: `M${(lane + 0.5) * LANE_WIDTH - 1} 11L${target} ${WORDS_TOP}`,
        class: `line-${colour}`,
        opacity: isChosen(lane) ? 0.8 : 0.2,
      }),
    ];
  });
  for (const [at, column] of columns.entries()) {
    for (const [depth, word] of (column.length ? column : [null]).entries()) {
      const clashes = inBanks && depth >= touch.least[warp];
      const fill = word === null ? "fill-plain-fill line-line" : clashes ? "fill-fault" : `fill-${colour}`;
      shapes.push(
        shape("rect", {
          x: at * pitch,
          y: WORDS_TOP + depth * height,
          width: pitch - 2,
          height: Math.max(height - 1.5, 1),
          class: fill,
          "stroke-width": 0.4,
        }),
      );
    }
  }
  const below = inBanks
    ? "a column for each bank, and a box for each word wanted from it"
    : "a column for each sector, and a box for each of its 8 words";
  return [
    h("div.cost", {}, `Warp ${warp} ${requestInWords(inBanks, touch.cost[warp], touch.least[warp], 4 * words.length)}`),
    shape(
      "svg",
      {
        viewBox: `-1 0 ${WARP * LANE_WIDTH} ${WORDS_TOP + WORDS_HEIGHT}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": "The warp's addresses",
      },
      shapes,
    ),
    h("div.faint", {}, `Its threads, and below them ${below}.`),
  ];
}
