// One query's curves, drawn from its run's packed numbers.
"use strict";

const NULL = -32768;
const INK = "#222222", BLUE = "#0072b2", VERMILION = "#d55e00", GREY = "#767676";
const CHARTS = [
  {title: "Trajectory similarity τ", lines: {tau: INK}},
  {title: "cos(d+, d−)", lines: {displacement_cosine: INK}},
  {title: "Length ratio η", lines: {eta: INK}, level: 1},
  {title: "Commitment κ", lines: {kappa_query: GREY, kappa_correct: BLUE, kappa_incorrect: VERMILION}, level: 0.5, range: [0, 1]},
  {title: "Attention ratio α", lines: {alpha_correct: BLUE, alpha_incorrect: VERMILION}},
];
const DASHES = {[GREY]: "1 3", [VERMILION]: "5 2"};

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function format(value, digits = 3) {
  if (value === null) return "—";
  const wouldVanish = Math.abs(value) > 1e-12 && Number(value.toFixed(digits)) === 0;
  return (wouldVanish ? value.toExponential(0) : value.toFixed(digits)).replace(/^-/, "−");
}

function curve({curves, curveNames, layers}, row, name) {
  const start = 2 * (row * curveNames.length + curveNames.indexOf(name)) * (layers + 1);
  return Array.from({length: layers + 1}, (_, layer) => {
    const at = start + 2 * layer;
    const value = (curves.charCodeAt(at) | curves.charCodeAt(at + 1) << 8) << 16 >> 16;  // little-endian int16
    return value === NULL ? null : name === "eta" ? Math.exp(value / 1000) : value / 1000;
  });
}

function chart(run, row, {title, lines, level, range}) {
  const curves = Object.keys(lines).map(name => [name, curve(run, row, name)]);
  const known = curves.flatMap(([, values]) => values).filter(value => value !== null);
  if (!known.length) return [];
  if (level) known.push(level);
  const [low, high] = range ?? [Math.floor(Math.min(...known) * 20 - 0.01) / 20, Math.ceil(Math.max(...known) * 20 + 0.01) / 20];
  const last = run.layers, x = layer => 40 + 174 * layer / last, y = value => 142 - 114 * (value - low) / (high - low);
  const svg = shape("svg", {viewBox: "0 0 226 170", role: "img", "aria-label": title});
  const text = (left, top, anchor, words) => shape("text", {x: left, y: top, "text-anchor": anchor, fill: INK}, words);
  svg.append(
    text(40, 16, "start", title), shape("path", {d: "M40 28V142H214", fill: "none", stroke: GREY}),
    ...[low, (low + high) / 2, high].map(value => text(36, y(value) + 4, "end", format(value, 2))),
    text(40, 157, "middle", "0"), text(127, 157, "middle", "layer"), text(214, 157, "middle", last));
  if (level) svg.append(shape("path", {d: `M40 ${y(level)}H214`, stroke: "#d0d0d0"}));
  for (const [name, values] of curves) {
    const colour = lines[name], group = shape("g", {"data-curve": name, fill: colour});
    const steps = values.map((value, layer) =>
      value === null ? "" : `${(values[layer - 1] ?? null) === null ? "M" : "L"}${x(layer)} ${y(value)}`);
    group.append(shape("path", {d: steps.join(""), fill: "none", stroke: colour, "stroke-width": 1.5, "stroke-dasharray": DASHES[colour] ?? "none"}));
    values.forEach((value, layer) => {
      if (value === null) return;
      const dot = group.appendChild(shape("circle", {cx: x(layer), cy: y(value), r: 1.4, stroke: "transparent", "stroke-width": 6}));
      dot.append(shape("title", {}, `layer ${layer}: ${format(value)}`));
    });
    svg.append(group);
  }
  return [svg];
}

const queryCharts = (run, row) => CHARTS.flatMap(shown => chart(run, row, shown));
