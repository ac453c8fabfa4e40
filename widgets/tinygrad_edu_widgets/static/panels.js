// What the side panel shows: the whole graph, one item, or one step.

import { button, h } from "./dom.js";
import { profile, tensorText, tensorView } from "./tensors.js";

const section = (name, title, ...body) => h(`section.${name}`, {}, h("h4", {}, title), body);
const sourceLine = (source) => source && h(".source", {}, source);

// A long line wraps under its own indentation.
function codeBlock(code) {
  const line = (text) => h("", { style: `padding-left: ${text.search(/\S|$/) + 2}ch` }, text.trim());
  return h(".code", {}, code.trimEnd().split("\n").map(line));
}

function rule({ rule, code, composed }) {
  if (!rule && !code) return null;
  const formula = rule && h(".formula", {}, rule);
  const label = composed ? "Its source: it is composed of other ops" : "The rule's source";
  return section("rule", "Rule", formula, code && h("details", { open: !composed }, h("summary", {}, label), codeBlock(code)));
}

// A button whose answer appears under it.
function question(label, title, ask) {
  const result = h(".answer");
  const asking = async () => {
    result.replaceChildren("Working…");
    result.replaceChildren(...[await ask()].flat());
  };
  return h(".question", {}, button(label, title, asking), result);
}

function verdict({ ok, message, error }) {
  return h(ok === false ? ".notice.wrong" : ".notice", {}, ok ? "✓ " : ok === false ? "✗ " : "", message ?? error);
}

function checkButton(explorer, id) {
  if (explorer.start.isRecord) return null;
  return question("Check this node", "Compare its gradient with finite differences", async () =>
    verdict(await explorer.ask("check", { id })),
  );
}

function link(explorer, id, label = explorer.title(id)) {
  return Object.assign(button(label, "Show it", () => explorer.reveal(id)), { className: "link" });
}

export function overviewPanel(explorer) {
  const { summary, caption, missing, parameters, isRecord, plan } = explorer.start;
  const reason = h(".answer");
  const choice = h("select", { ariaLabel: "Parameter" }, h("option", { value: "" }, "Choose a parameter"), parameters.map((name) => h("option", { value: name }, name)));
  choice.onchange = async () => reason.replaceChildren(choice.value ? verdict(await explorer.ask("why", { name: choice.value })) : "");
  const checkAll = async () => {
    const { checks, error } = await explorer.ask("check_all");
    if (!checks?.length) return verdict({ message: error ?? "Every rule here is the engine's own." });
    return checks.map((check) => h("", {}, verdict(check), link(explorer, check.id)));
  };
  const sizes = explorer.coloured && profile(explorer.steps.slice(0, explorer.position));
  return [
    h("h3", {}, plan ? "Before the first step" : "The graph"),
    h(".faint", {}, summary),
    caption && h(".faint", {}, caption),
    h("p", {}, plan ? "Press Step, or →, to send the gradient back one call. " : "", "Click a box to look inside, and + to open it."),
    sizes && section("sizes", "Size of the gradient", sizes),
    missing.length > 0 && section("missing", "Without a gradient", missing.map(({ message }) => verdict({ ok: false, message }))),
    parameters.length > 0 && section("why", "Ask why a parameter has no gradient", choice, reason),
    !isRecord && question("Check my own ops", "Compare each of your gradient rules with finite differences", checkAll),
  ];
}

export function itemPanel(explorer, id, item, gradient) {
  if (item.error) return [h("h3", {}, explorer.title(id)), verdict(item)];
  const [kind, name] = [explorer.kind(id), explorer.title(id)];
  const row = (cells) => h("tr", {}, cells.map((text) => h("td", {}, text)));
  const why = () => explorer.ask("why", { name }).then(verdict);
  const nothing = !gradient || (gradient.numbers ? gradient.numbers.flat().every((text) => text === "0") : /size 0(,|$)/.test(gradient.facts));
  const head = [h("h3", {}, name, button("×", "Back", () => explorer.select(null))), sourceLine(item.source), h("table.facts", {}, item.facts.map(row))];
  // A compiled step's graph has no values and no gradients.
  if (explorer.start.isCompiled) return [...head, item.generated && section("generated", "Generated source", codeBlock(item.generated))];
  return [
    ...head,
    section("value", "Value", item.value && tensorView(item.value, "value"), h(".faint", {}, item.note)),
    kind !== "constant" && section("gradient", explorer.start.plan ? "Gradient so far" : "Gradient", tensorView(gradient, "gradient")),
    nothing && explorer.start.parameters.includes(name) && question("Why no gradient?", "Find the line", why),
    item.saved && section("saved", `Saved for backward: ${item.saved.total}`, h("table.facts", {}, item.saved.rows.map(row))),
    kind === "op" && checkButton(explorer, id),
    rule(item),
  ];
}

export function stepPanel(explorer, whole, part) {
  if (whole.error) return [verdict(whole)];
  const step = part === null ? whole : whole.parts[part];
  const inside = part === null ? "" : `, part ${part + 1} of ${whole.parts.length}`;
  const sent = (flow) =>
    h(
      ".flow",
      {},
      h(".to", {}, "to ", link(explorer, flow.node, flow.name)),
      tensorView(flow.grad, "gradient"),
      flow.before && h(".sum", {}, `Used more than once, so it adds up: ${[flow.before, flow.grad].map(tensorText).join(" + ")} = ${tensorText(flow.total)}`),
    );
  return [
    h("h3", {}, `Step ${whole.number}${inside}: ${explorer.title(step.node)}`),
    explorer.stoppedBy && h(".notice.stop", {}, `Stopped at ${explorer.stoppedBy}.`),
    whole.anomaly && h(".notice.wrong.anomaly", {}, whole.anomaly, " ", explorer.culprit !== null && link(explorer, explorer.culprit, "Show it")),
    sourceLine(step.source + (step.module ? `\nin module ${step.module}` : "")),
    section("received", "Receives", tensorView(step.received, "gradient")),
    step.chain.length > 0 && section("chain", "Chain rule", step.chain.map((line) => h(".formula", {}, line))),
    rule(step),
    section("sent", "Sends", step.sent.length ? step.sent.map(sent) : h(".faint", {}, "nothing")),
    checkButton(explorer, step.node),
  ];
}
