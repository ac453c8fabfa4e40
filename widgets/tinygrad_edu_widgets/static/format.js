// Numbers and names, as the workbench writes them. What JSON cannot hold arrives as text, such as "nan".

export const LETTER = 7.3; // The width of one in the code font, at 12 px.

export const clamp = (x, low, high) => Math.max(low, Math.min(x, high));
export const total = (numbers) => numbers.reduce((sum, x) => sum + x, 0);
export const largest = (numbers) => numbers.reduce((most, x) => Math.max(most, x), -Infinity);
export const counted = (count, one, more = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : more}`;
export const shapeText = (shape) => (shape.length ? shape.join(" × ") : "one number");
export const capital = (word) => word[0].toUpperCase() + word.slice(1);
export const isNumber = (x) => typeof x === "number";

export function number(x, digits = 4) {
  if (!isNumber(x)) return { nan: "NaN", inf: "∞", "-inf": "−∞" }[x] ?? String(x);
  const size = Math.abs(x);
  const isPlain = !size || (size >= 10 ** -Math.min(digits, 3) && size < 10 ** Math.max(digits + 1, 4));
  const text = isPlain
    ? String(+x.toPrecision(Math.max(digits, Math.ceil(Math.log10(size + 1)))))
    : x.toExponential(Math.max(digits - 2, 0));
  return text.replace("e+", "e").replace(/^-/, "−");
}

export function bytes(count) {
  const [unit, size] = Object.entries({ GB: 1e9, MB: 1e6, kB: 1e3 }).find(([, size]) => count >= size) ?? [];
  return unit ? `${+(count / size).toPrecision(3)} ${unit}` : counted(Math.round(count), "byte");
}

export function duration(seconds) {
  const [unit, size] = Object.entries({ s: 1, ms: 1e-3 }).find(([, size]) => seconds >= size) ?? ["µs", 1e-6];
  return `${+(seconds / size).toPrecision(3)} ${unit}`;
}

// Text is never made smaller. It is cut to the room that there is, or left out.
export function cut(text, width, letter = LETTER) {
  const room = Math.floor(width / letter + 0.01);
  return text.length <= room ? text : room < 3 ? "" : `${text.slice(0, room - 1)}…`;
}

// Round numbers from `low` to `high`, about `count` of them.
export function ticks(low, high, count) {
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => (high - low) / each <= count);
  const first = Math.ceil(low / step);
  return step ? Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step) : [];
}
