// The table of queries, and the page's memory. Users' text reaches the page only through textContent.
"use strict";

const PAGE_ROWS = 25;
const byId = id => document.getElementById(id);
const collator = new Intl.Collator("en", {numeric: true});
const folds = [...document.querySelectorAll("details[id]")];

// All that the reader has chosen. It is kept in the history's entry, so Back and Reload find it there.
const state = {run: "", claim: "", search: "", sort: null, limit: PAGE_ROWS, opened: [], folds: {}, ...history.state};
let run;

const remember = () => history.replaceState(state, "");

function change(choices) {
  Object.assign(state, {limit: PAGE_ROWS}, choices);
  render();
  remember();
}

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), {textContent: text, className});
}

function openRun() {
  const select = byId("run");
  select.selectedIndex = Math.max(0, [...select.options].findIndex(option => option.value === state.run));
  run = JSON.parse(document.querySelectorAll(".run-data")[select.selectedIndex].textContent);
  run.curves = atob(run.curves);
  run.searched = run.queries.map(query =>
    [query.id, query.category, query.domain, query.prompt, query.correct, query.incorrect].join("\n").toLowerCase());
  run.rankings = new Map(Object.entries(run.rankings));
  state.run = run.label = select.value;
  byId("claim").replaceChildren(new Option("no claim", ""), ...[...run.rankings.keys()].map(name => new Option(name)));
}

function columns(ranking) {
  const texts = [["id", "Id"], ["category", "Category"], ["domain", "Domain"], ["prompt", "Tokens"]]
    .map(([name, title]) => ({name, title, values: run.queries.map(query => query[name])}))
    .filter(column => column.values.some(Boolean));
  const numbers = Object.entries(run.figures).map(([title, values]) => ({name: title, title, values, className: "numeric"}));
  const ranked = ranking ? [{...ranking, name: "ranked", className: "numeric ranked"}] : [];
  return [...texts, ...ranked, ...numbers];
}

function matchingRows(shown, ranking) {
  const {queries, searched} = run, words = state.search.toLowerCase().split(/\s+/);
  const inIdOrder = () => [...queries.keys()].sort((a, b) => collator.compare(queries[a].id, queries[b].id));
  const rows = (ranking?.order ?? inIdOrder()).filter(row => words.every(word => searched[row].includes(word)));
  const column = shown.find(each => each.name === state.sort?.name);
  if (!column) return rows;
  return rows.sort((first, second) => {
    const a = column.values[first], b = column.values[second];
    if (a === null || b === null) return (a === null) - (b === null);  // nulls last, either way
    return state.sort.sign * (column.className ? a - b : collator.compare(a, b));
  });
}

function header(column, index) {
  const cell = element("th", "", column.className), button = element("button", column.title);
  const sign = state.sort?.name === column.name ? state.sort.sign : 0;
  if (sign) cell.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  button.onclick = () => {
    change({sort: {name: column.name, sign: sign > 0 ? -1 : 1}});
    byId("query-table").tHead.querySelectorAll("button")[index].focus();
  };
  cell.append(button);
  return cell;
}

function tokenCell(query) {
  const cell = Object.assign(element("td", "", "tokens"), {dir: "auto"});
  for (const part of query.parts) cell.append(...part.map(([text, role]) => element("span", text || "·", `token ${role}`)), " ");
  return cell;
}

function tableRows(row, shown) {
  const line = element("tr", "", "query"), query = run.queries[row];
  for (const {name, title, values, className} of shown) {
    if (name === "prompt") line.append(tokenCell(query));
    else if (name === "id") line.insertCell().append(element("button", query.id));
    else line.appendChild(element("td", className ? format(values[row]) : values[row], className ?? name)).dataset.title = title;
  }
  const isOpen = () => state.opened.includes(query.id), button = line.querySelector("button");
  button.ariaExpanded = isOpen();
  line.onclick = () => {
    state.opened = isOpen() ? state.opened.filter(id => id !== query.id) : [...state.opened, query.id];
    button.ariaExpanded = isOpen();
    if (isOpen()) line.after(queryView(row, shown.length));
    else line.nextSibling.remove();
    remember();
  };
  return isOpen() ? [line, queryView(row, shown.length)] : [line];
}

function queryView(row, span) {
  const query = run.queries[row], view = element("tr", "", "view");
  const cell = Object.assign(view.insertCell(), {colSpan: span});
  const charts = element("div", "", "charts"), key = element("p");
  charts.append(...queryCharts(run, row));
  key.append(element("bdi", query.prompt), " ", element("bdi", query.correct, "token right"), " (solid blue) or ",
    element("bdi", query.incorrect, "token wrong"), " (dashed orange). Dotted grey is before the answer.");
  cell.append(key, charts, element("p", `Group: ${query.group}. ${query.source}`, "aside"));
  return view;
}

function render() {
  if (run?.label !== state.run) openRun();
  const table = byId("query-table"), ranking = run.rankings.get(state.claim);
  const shown = columns(ranking), rows = matchingRows(shown, ranking);
  byId("claim").value = ranking ? state.claim : "";
  table.tHead.rows[0].replaceChildren(...shown.map(header));
  table.tBodies[0].replaceChildren(...rows.slice(0, state.limit).flatMap(row => tableRows(row, shown)));
  byId("more").hidden = rows.length <= state.limit;
  byId("count").textContent = `${rows.length} of ${run.queries.length} queries`
    + (ranking && !state.sort ? `, by ${ranking.title}, ${ranking.rule}.` : ".")
    + (run.total > run.queries.length ? ` The run has ${run.total}: this page keeps each claim's worst and an even sample.` : "");
  byId("printed").textContent = `Run: ${run.label}.` + (state.search && ` Search: ${state.search}.`)
    + (rows.length > state.limit ? ` The first ${state.limit} are listed.` : "");
}

for (const fold of folds) {
  fold.open = state.folds[fold.id] ?? fold.open;
  fold.ontoggle = () => {
    state.folds[fold.id] = fold.open;
    remember();
  };
}
addEventListener("popstate", remember);  // a link within the page makes a new entry

if (byId("query-table")) {
  byId("run").onchange = event => change({run: event.target.value});
  byId("claim").onchange = event => change({claim: event.target.value, sort: null});
  byId("search").oninput = event => change({search: event.target.value});
  byId("more").onclick = () => change({limit: 4 * state.limit});
  byId("search").value = state.search;
  render();
}
