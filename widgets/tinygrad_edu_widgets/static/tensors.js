// A tensor's summary, as numbers or as a heat map and a histogram.

import { h, shape } from "./dom.js";

export function tensorView(summary, colour) {
  if (!summary) return h(".faint", {}, "nothing");
  if (summary.numbers) {
    const rows = summary.numbers.map((row) => h("tr", {}, row.map((text) => h("td", {}, text))));
    return h(`.tensor.${colour}`, {}, rows.length ? h("table.numbers", {}, rows) : "no elements");
  }
  const [low, high] = summary.limits;
  return h(
    `.tensor.${colour}`,
    {},
    h(".plots", {}, heatMap(summary.heat), h("", {}, histogram(summary.histogram), h(".limits", {}, h("span", {}, low), h("span", {}, high)))),
    h(".faint", {}, `${summary.shape.join(" × ")}: ${summary.facts}`),
  );
}

// One line, for a sum that is written out.
export function tensorText(summary) {
  if (!summary.numbers) return `⟨${summary.facts.match(/size [^,]*/)?.[0] ?? summary.facts}⟩`;
  const rows = summary.numbers.map((row) => row.join(", "));
  return summary.shape.length ? `[${rows.join("; ")}]` : rows[0];
}

function heatMap(heat) {
  const cell = (level, x, y) => {
    const colour = level === null ? "fault" : level < 0 ? "value" : "gradient";
    const opacity = level === null ? 1 : Math.abs(level) / 9;
    return shape("rect", { x, y, width: 1, height: 1, class: `fill-${colour}`, "fill-opacity": opacity });
  };
  const legend = "Blue is negative, orange positive, purple not finite. A cell shows the extreme of its block.";
  return shape(
    "svg",
    { class: "heat", viewBox: `0 0 ${heat[0].length} ${heat.length}`, preserveAspectRatio: "none" },
    shape("title", {}, legend),
    heat.flatMap((row, y) => row.map((level, x) => cell(level, x, y))),
  );
}

function histogram(counts) {
  const most = Math.max(...counts, 1);
  const bars = counts.map((count, x) => {
    const height = count && Math.max(count / most, 0.03); // A lone outlier still shows.
    return shape("rect", { x, y: 1 - height, width: 0.85, height, fill: "currentColor" });
  });
  return shape("svg", { class: "histogram", viewBox: `0 0 ${counts.length} 1`, preserveAspectRatio: "none" }, bars);
}

// The size of the gradient at each call, in forward order, on a log scale.
export function profile(steps) {
  const points = steps.map((step, at) => [steps.length - 1 - at, step.log]).filter(([, log]) => log !== null);
  if (points.length < 4) return null;
  const low = Math.floor(points.reduce((least, [, log]) => Math.min(least, log), Infinity));
  const high = Math.max(Math.ceil(points.reduce((most, [, log]) => Math.max(most, log), -Infinity)), low + 2);
  const place = ([at, log]) => `${40 + (250 * at) / (steps.length - 1)},${8 + (70 * (high - log)) / (high - low)}`;
  const every = Math.ceil(points.length / 500);
  const label = (x, y, text, anchor) => shape("text", { x, y, class: "faint", "font-size": 10, "text-anchor": anchor }, text);
  return shape(
    "svg",
    { class: "profile", viewBox: "0 0 300 96" },
    shape("path", { d: "M40,8V78H290", class: "line-line", fill: "none" }),
    shape("polyline", { points: points.filter((_, at) => at % every === 0).map(place).join(" "), class: "line-gradient", fill: "none", "stroke-width": 1.5 }),
    [label(36, 12, `1e${high}`, "end"), label(36, 80, `1e${low}`, "end"), label(40, 92, "first call", "start"), label(290, 92, "last call", "end")],
  );
}
