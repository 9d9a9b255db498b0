// The table of queries. Users' text reaches the page only through textContent.
"use strict";

const PAGE_ROWS = 25, NULL = -32768;
const INK = "#222222", BLUE = "#0072b2", VERMILION = "#d55e00", GREY = "#808080";
const CHARTS = [
  {title: "Trajectory similarity τ", lines: {tau: INK}},
  {title: "cos(d+, d−)", lines: {displacement_cosine: INK}},
  {title: "Length ratio η", lines: {log_eta: INK}, level: 1},
  {title: "Commitment κ", lines: {kappa_query: GREY, kappa_correct: BLUE, kappa_incorrect: VERMILION}, level: 0.5, range: [0, 1]},
  {title: "Attention ratio α", lines: {alpha_correct: BLUE, alpha_incorrect: VERMILION}},
];
const DASHES = {[GREY]: "1 3", [VERMILION]: "5 2"};

const byId = id => document.getElementById(id);
const collator = new Intl.Collator("en", {numeric: true});
const state = {run: null, sort: null, limit: PAGE_ROWS};

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), {textContent: text, className});
}

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

const format = (value, digits = 3) => value === null ? "—" : value.toFixed(digits).replace("-", "−");

function openRun() {
  const run = JSON.parse(document.querySelectorAll(".run-data")[byId("run").selectedIndex].textContent);
  run.curves = atob(run.curves);
  run.searched = run.queries.map(query =>
    [query.id, query.category, query.domain, query.prompt, query.correct, query.incorrect].join("\n").toLowerCase());
  const claim = byId("claim").value;
  byId("claim").replaceChildren(new Option("no claim", ""), ...Object.keys(run.rankings).map(name => new Option(name)));
  byId("claim").value = claim in run.rankings ? claim : "";
  state.run = run;
  restart();
}

function columns() {
  const {queries, figures, rankings} = state.run, ranking = rankings[byId("claim").value];
  const texts = [["id", "Id"], ["category", "Category"], ["domain", "Domain"], ["prompt", "Tokens"]]
    .map(([name, title]) => ({name, title, values: queries.map(query => query[name])}))
    .filter(column => column.values.some(Boolean));
  const numbers = Object.entries(figures).map(([title, values]) => ({name: title, title, values, className: "numeric"}));
  const ranked = ranking ? [{...ranking, name: "ranked", className: "numeric ranked"}] : [];
  return [...texts, ...ranked, ...numbers];
}

function matchingRows(shown) {
  const {queries, rankings, searched} = state.run;
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const inIdOrder = () => [...queries.keys()].sort((a, b) => collator.compare(queries[a].id, queries[b].id));
  const rows = (rankings[byId("claim").value]?.order ?? inIdOrder())
    .filter(row => words.every(word => searched[row].includes(word)));
  const column = shown.find(each => each.name === state.sort?.name);
  if (!column) return rows;
  return rows.sort((first, second) => {
    const a = column.values[first], b = column.values[second];
    if (a === null || b === null) return (a === null) - (b === null);  // nulls last, either way
    return state.sort.sign * (column.className ? a - b : collator.compare(a, b));
  });
}

function header(column) {
  const cell = element("th", "", column.className), button = element("button", column.title);
  const sign = state.sort?.name === column.name ? state.sort.sign : 0;
  if (sign) cell.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  button.onclick = () => {
    const index = cell.cellIndex;
    state.sort = {name: column.name, sign: sign > 0 ? -1 : 1};
    restart();
    byId("query-table").tHead.querySelectorAll("button")[index].focus();
  };
  cell.append(button);
  return cell;
}

function tokenCell(query) {
  const cell = element("td", "", "tokens");
  const role = index => query.deep.includes(index) ? "deep" : query.surface.includes(index) ? "surface" : "";
  const boxes = (tokens, kind) => tokens.map((token, index) => element("span", token || "·", `token ${kind(index)}`));
  cell.append(...boxes(query.shared, role), " ", ...boxes(query.right, () => "right"), " ", ...boxes(query.wrong, () => "wrong"));
  return cell;
}

function tableRow(row, shown) {
  const line = element("tr", "", "query");
  for (const {name, values, className} of shown) {
    if (name === "prompt") line.append(tokenCell(state.run.queries[row]));
    else if (name === "id") line.insertCell().append(element("button", values[row]));
    else line.append(element("td", className ? format(values[row]) : values[row], className));
  }
  line.onclick = () => {
    if (line.nextSibling?.className === "view") line.nextSibling.remove();
    else line.after(queryView(row, shown.length));
  };
  return line;
}

function curve(row, name) {
  const {curves, curveNames, layers} = state.run;
  const start = 2 * (row * curveNames.length + curveNames.indexOf(name)) * (layers + 1);
  return Array.from({length: layers + 1}, (_, layer) => {
    const at = start + 2 * layer;
    const value = (curves.charCodeAt(at) | curves.charCodeAt(at + 1) << 8) << 16 >> 16;  // little-endian int16
    return value === NULL ? null : name === "log_eta" ? Math.exp(value / 1000) : value / 1000;
  });
}

function chart(row, {title, lines, level, range}) {
  const curves = Object.keys(lines).map(name => [name, curve(row, name)]);
  const known = curves.flatMap(([, values]) => values).filter(value => value !== null);
  if (!known.length) return [];
  if (level) known.push(level);
  const [low, high] = range ?? [Math.floor(Math.min(...known) * 20 - 0.01) / 20, Math.ceil(Math.max(...known) * 20 + 0.01) / 20];
  const last = state.run.layers, x = layer => 40 + 174 * layer / last, y = value => 142 - 114 * (value - low) / (high - low);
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

function queryView(row, span) {
  const query = state.run.queries[row], view = element("tr", "", "view");
  const cell = Object.assign(view.insertCell(), {colSpan: span});
  const charts = element("div", "", "charts"), key = element("p", `${query.prompt} `);
  charts.append(...CHARTS.flatMap(each => chart(row, each)));
  key.append(element("span", query.correct, "token right"), " (solid blue) or ", element("span", query.incorrect, "token wrong"),
    " (dashed orange). Dotted grey is before the answer.");
  cell.append(key, charts, element("p", `Group: ${query.group}. ${query.source}`, "aside"));
  return view;
}

function render() {
  const {queries, total, rankings} = state.run, table = byId("query-table");
  const shown = columns(), rows = matchingRows(shown), ranking = rankings[byId("claim").value];
  table.tHead.rows[0].replaceChildren(...shown.map(header));
  table.tBodies[0].replaceChildren(...rows.slice(0, state.limit).map(row => tableRow(row, shown)));
  byId("more").hidden = rows.length <= state.limit;
  byId("count").textContent = `${rows.length} of ${queries.length} queries`
    + (ranking && !state.sort ? `, by ${ranking.title}, ${ranking.rule}.` : ".")
    + (total > queries.length ? ` The run has ${total}: this page keeps each claim's worst and an even sample.` : "");
}

function restart() {
  state.limit = PAGE_ROWS;
  render();
}

byId("run").onchange = openRun;
byId("search").oninput = restart;
byId("claim").onchange = () => { state.sort = null; restart(); };
byId("more").onclick = () => { state.limit *= 4; render(); };
openRun();
