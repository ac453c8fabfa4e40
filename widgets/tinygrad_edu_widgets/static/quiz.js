// In a quiz, the gradients of a step stay hidden until the reader has tried them.

import { button, h } from "./dom.js";
import { isNumber, number } from "./format.js";

const numbersIn = (text) => (text.replaceAll("−", "-").match(/-?(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?/gi) ?? []).map(Number);

// A few numbers are asked for themselves, and of some more the first. Of a large tensor only the shape is.
function wanted({ numbers, shape: sizes }) {
  if (numbers?.length <= 4 && numbers.every(isNumber)) return { what: sizes.length ? "elements" : "value", numbers };
  if (isNumber(numbers?.[0])) return { what: "first element", numbers: numbers.slice(0, 1) };
  return { what: "shape", numbers: sizes };
}

function isRight(text, grad) {
  const [given, { what, numbers }] = [numbersIn(text), wanted(grad)];
  const isClose = (x, at) => Math.abs(x - numbers[at]) <= (what === "shape" ? 0 : 0.01 * Math.abs(numbers[at]));
  return given.length === numbers.length && given.every(isClose);
}

export function question(bench, step) {
  const { scene, state, cursor } = bench;
  const flows = step.sent.slice(0, 4);
  const inputs = flows.map(({ to, grad }, at) => {
    const ariaLabel = `The ${wanted(grad).what} of what goes to ${scene.name(to)}`;
    const oninput = ({ target }) => {
      bench.drafts[`${cursor} ${at}`] = target.value;
    };
    const onkeydown = ({ key }) => {
      if (key === "Enter" && inputs[at + 1]) inputs[at + 1].focus();
      else if (key === "Enter") answer();
    };
    return h("input.answer", { ariaLabel, oninput, onkeydown, value: bench.drafts[`${cursor} ${at}`] ?? "" });
  });
  const answer = () => bench.change({ answers: { ...state.answers, [cursor]: inputs.map(({ value }) => value) } });
  const { received } = step;
  const arrived = received?.numbers?.length <= 4 ? received.numbers.map((x) => number(x)).join(", ") : null;
  return [
    h("h4", {}, "What does ", h("code", {}, scene.name(step.item)), " send on?"),
    received && h("p.faint", {}, `It receives ${arrived ?? `a gradient of shape ${received.shape.join(" × ")}`}.`),
    inputs.map((input) =>
      h("label.flow", {}, h("span", {}, input.ariaLabel.replace(" of what goes to", " for")), input),
    ),
    h(
      "p",
      {},
      button("Check", "Show the gradients (Enter)", answer),
      h("span.faint", {}, " Write the rule down first."),
    ),
  ];
}

export function marks({ scene, state, cursor }, step) {
  return (state.quiz ? (state.answers?.[cursor] ?? []) : []).map((text, at) => {
    const { to, grad } = step.sent[at];
    const verdict = isRight(text, grad) ? `✓ ${text} is right` : `✗ It is not ${text}`;
    return text.trim() && h("p.mark", {}, `${verdict} for `, h("code", {}, scene.name(to)), ".");
  });
}
