// Long tables, the reader's choices, and printing. Users' text reaches the page only through textContent.
"use strict";

const PAGE_ROWS = 25;
const collator = new Intl.Collator("en", {numeric: true});

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), {textContent: text, className});
}

class LongTable {
  // `choices` is all that the reader has chosen here, and `remember` keeps it.
  constructor(root, choices, remember) {
    this.find = selector => root.querySelector(selector);
    this.root = root;
    this.remember = remember;
    this.choices = Object.assign(choices, {run: "", claim: "", search: "", filters: {}, sort: null, limit: PAGE_ROWS, opened: [], ...choices});
    this.find("[name=run]").onchange = event => this.change({run: event.target.value});
    this.find("[name=claim]").onchange = event => this.change({claim: event.target.value, sort: null});
    this.find("[name=search]").oninput = event => this.change({search: event.target.value});
    this.find(".more").onclick = () => this.showMore();
    this.find(".save").onclick = () => this.save();
    this.render();
  }

  // The rows that the reader has chosen, in their order and under the page's headings.
  save() {
    const {rows, columns} = this.chosen;
    const lines = [columns.map(({title}) => title), ...rows.map(row => columns.map(({values}) => values[row]))];
    const file = new Blob(["\ufeff", ...lines.map(cells => `${cells.map(csvCell).join(",")}\n`)], {type: "text/csv"});
    Object.assign(element("a"), {href: URL.createObjectURL(file), download: `${this.root.id}.csv`}).click();
  }

  change(choices) {
    Object.assign(this.choices, {limit: PAGE_ROWS}, choices);
    this.render();
    this.remember();
  }

  // The button moves or goes, so the keyboard's place becomes the first new row.
  showMore() {
    const shown = this.choices.limit;
    this.change({limit: 4 * shown});
    const row = this.root.querySelectorAll("tr.row")[shown];
    (row.querySelector("button") ?? Object.assign(row, {tabIndex: -1})).focus();
  }

  openListing() {
    const select = this.find("[name=run]");
    select.selectedIndex = Math.max(0, [...select.options].findIndex(option => option.value === this.choices.run));
    const listing = this.listing = JSON.parse(this.root.querySelectorAll("script")[select.selectedIndex].textContent);
    listing.searched = listing.columns[0].values.map((_, row) => {
      const {correct = "", incorrect = ""} = listing.queries?.[row] ?? {};
      return [...listing.columns.filter(column => !isNumeric(column)).map(({values}) => values[row]), correct, incorrect].join("\n").toLowerCase();
    });
    listing.curves &&= atob(listing.curves);
    listing.rankings = new Map(Object.entries(listing.rankings ?? {}));
    this.choices.run = listing.label = select.value;

    const claims = this.find("[name=claim]");
    claims.replaceChildren(new Option("no claim", ""), ...[...listing.rankings.keys()].map(name => new Option(name, name)));
    claims.parentElement.hidden = !listing.rankings.size;
    this.filters = listing.columns.filter(column => column.filters).map(column => this.filter(column));
    this.find(".filters").replaceChildren(...this.filters.map(filter => filter.label));
  }

  filter(column) {
    const label = element("label", `${column.title} `), select = label.appendChild(element("select"));
    const names = [...new Set(column.values.map(String))].sort(collator.compare);
    select.name = column.title;
    select.append(new Option("all"), ...names.map(name => new Option(name || "(none)")));
    select.onchange = () => this.change({filters: {...this.choices.filters, [column.title]: names[select.selectedIndex - 1]}});
    return {column, label, select, names};
  }

  // Those whose choice this listing has.
  activeFilters() {
    return this.filters.map(filter => ({...filter, name: this.choices.filters[filter.column.title]}))
      .filter(({names, name}) => names.includes(name));
  }

  matchingRows(columns, ranking) {
    const {searched} = this.listing, {search, sort} = this.choices, filters = this.activeFilters();
    const tests = searchTests(search, columns.filter(isNumeric), searched);
    const rows = [...new Set([...ranking?.order ?? [], ...searched.keys()])].filter(row =>
      tests.every(test => test(row)) && filters.every(({column, name}) => String(column.values[row]) === name));
    const column = columns.find(({title}) => title === sort?.title);
    return column ? rows.sort((a, b) => compare(column.values[a], column.values[b], sort.sign)) : rows;
  }

  header(column, index) {
    const cell = element("th", column.title, cellClass(column));
    sortButton(cell, this.choices.sort?.title === column.title ? this.choices.sort.sign : 0, sign => {
      this.change({sort: sign ? {title: column.title, sign} : null});
      this.root.querySelectorAll("th button")[index].focus();
    });
    return cell;
  }

  tableRows(row, columns) {
    const line = element("tr", "", "row");
    for (const column of columns) {
      const value = column.values[row], isNumber = isNumeric(column);
      const cell = line.appendChild(element("td", cellText(column, row), cellClass(column)));
      cell.dataset.title = column.title;
      if (!isNumber) cell.dir = "auto";
      if (!isNumber && /\S{17}/.test(value)) cell.classList.add("breaks");  // no column could hold such a word
    }
    return this.listing.queries ? this.queryRows(line, row, columns) : [line];
  }

  // A query's row shows its tokens, and opens to show its curves.
  queryRows(line, row, columns) {
    const query = this.listing.queries[row], id = columns[0].values[row];
    const tokens = line.querySelector("[data-title=Prompt]"), prompt = tokens.textContent;
    tokens.className = "tokens";
    tokens.replaceChildren(...query.pieces.flatMap((part, at) => {
      const holder = element("bdi", "", ["", "answer right", "answer wrong"][at]);
      holder.append(...part.map(([text, role]) => element("span", text || "·", `token ${role}`)));
      return at ? [holder, " "] : [...holder.children, " "];
    }));
    const button = element("button", id), isOpen = () => this.choices.opened.includes(id);
    const view = () => queryView(this.listing, row, prompt, columns.length);
    line.cells[0].replaceChildren(button);
    line.classList.add("query");
    button.ariaExpanded = isOpen();
    line.onclick = () => {
      this.choices.opened = isOpen() ? this.choices.opened.filter(other => other !== id) : [...this.choices.opened, id];
      button.ariaExpanded = isOpen();
      if (isOpen()) line.after(view());
      else line.nextSibling.remove();
      this.remember();
    };
    return isOpen() ? [line, view()] : [line];
  }

  render() {
    if (this.listing?.label !== this.choices.run) this.openListing();
    const {listing, choices} = this, ranking = listing.rankings.get(choices.claim), columns = [...listing.columns];
    if (ranking) {
      const ranked = {title: ranking.title, values: ranking.values, digits: 3, isRanked: true};
      columns.splice(columns.findIndex(isNumeric), 0, ranked);
    }
    const rows = this.matchingRows(columns, ranking);
    this.chosen = {rows, columns};
    this.find("[name=claim]").value = ranking ? choices.claim : "";
    if (this.find("[name=search]").value !== choices.search) this.find("[name=search]").value = choices.search;
    for (const {column, select, names} of this.filters) select.selectedIndex = 1 + names.indexOf(choices.filters[column.title]);
    this.find("thead tr").replaceChildren(...columns.map((column, index) => this.header(column, index)));
    this.find("tbody").replaceChildren(...rows.slice(0, choices.limit).flatMap(row => this.tableRows(row, columns)));
    this.find(".more").hidden = rows.length <= choices.limit;
    this.describe(rows.length, ranking);
  }

  describe(count, ranking) {
    const {listing, choices} = this, held = listing.searched.length;
    const order = ranking && !choices.sort ? `, by ${ranking.title}, ${ranking.rule}` : "";
    const unranked = order && ranking.order.length < held ? ` The claim ranks ${ranking.order.length}, and the others come last.` : "";
    const kept = listing.total > held ? ` There are ${listing.total} in all: this page keeps ${listing.kept}.` : "";
    this.find(".count").textContent = `${count} of ${held} ${this.root.dataset.noun}${order}.${unranked}${kept}`;
    this.find(".printed").textContent = [
      listing.label && this.root.dataset.noun !== "rows" && `Run: ${listing.label}.`,
      ...this.activeFilters().map(({column, name}) => `${column.title}: ${name}.`),
      choices.search && `Search: ${choices.search}.`,
      count > choices.limit && `The first ${choices.limit} are listed.`,
    ].filter(Boolean).join(" ");
  }
}

function isNumeric({digits}) {
  return digits !== undefined;
}

// "layer 15" asks for that number in the column Layer. Any other word may be in a text, or be any of a row's numbers.
function searchTests(search, numeric, texts) {
  const tests = [];
  let rest = ` ${search.toLowerCase().replace(/\s+/g, " ")} `;
  for (const column of numeric.toSorted((a, b) => b.title.length - a.title.length)) {
    const title = ` ${column.title.toLowerCase()} `, [, after] = rest.split(title);
    const [number] = after?.match(/^[-−]?[\d.]+%?(?= |$)/) ?? [];
    if (!number) continue;
    tests.push(row => showsNumber(column, row, number));
    rest = rest.replace(title + number, "");
  }
  return tests.concat(rest.split(" ").map(word => row =>
    texts[row].includes(word) || numeric.some(column => showsNumber(column, row, word))));
}

// 30 is neither 300 nor 0.30, but 0.85 is also 0.853.
function showsNumber(column, row, typed) {
  const shown = cellText(column, row), start = typed.replace(/^-/, "−").replace(/%$/, "");
  return shown.startsWith(start) && (start.includes(".") || !/\d/.test(shown[start.length] ?? ""));
}

// Nulls come last, either way.
function compare(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
}

// A click sorts upwards, a second downwards, and a third clears the sort.
function sortButton(cell, sign, sortBy) {
  const button = element("button", cell.textContent);
  button.onclick = () => sortBy({0: 1, 1: -1, [-1]: 0}[sign]);
  cell.ariaSort = {1: "ascending", [-1]: "descending"}[sign] ?? null;
  cell.replaceChildren(button);
  return button;
}

// A short table is in the page as it stands, so it is sorted by what its cells show.
function sortShortTable(table, rows, by = null, sign = 0) {
  const key = row => {
    const {textContent, classList} = row.cells[by], number = parseFloat(textContent.replace("−", "-").replaceAll(",", ""));
    return !classList.contains("numeric") ? textContent : Number.isNaN(number) ? null : number;
  };
  table.tBodies[0].append(...sign ? rows.toSorted((a, b) => compare(key(a), key(b), sign)) : rows);
  for (const cell of table.tHead.rows[0].cells) {
    const at = cell.cellIndex, button = sortButton(cell, at === by ? sign : 0, next => sortShortTable(table, rows, at, next));
    if (at === by) button.focus();
  }
}

// As in tables.py, text that a spreadsheet would run gains an apostrophe.
function csvCell(value) {
  if (typeof value !== "string") return value;
  return `"${/^\s*[=+@-]/.test(value.normalize("NFKC")) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

function cellText({values, digits, percent}, row) {
  if (digits === undefined) return values[row];
  return percent && values[row] !== null ? `${format(100 * values[row], 1)}%` : format(values[row], digits);
}

function cellClass({digits, isRanked}) {
  return digits === undefined ? "" : isRanked ? "numeric ranked" : "numeric";
}

function queryView(listing, row, prompt, span) {
  const query = listing.queries[row], view = element("tr", "", "view");
  const cell = Object.assign(view.insertCell(), {colSpan: span});
  const charts = element("div", "", "charts"), key = element("p");
  charts.append(...queryCharts(listing, row));
  key.append(element("bdi", prompt, "reason"), " ", element("bdi", query.correct, "token right"), " (solid blue) or ",
    element("bdi", query.incorrect, "token wrong"), " (dashed orange). Dotted grey is before the answer.");
  cell.append(key, charts, element("p", `Group: ${query.group}. ${query.source}`, "aside"));
  return view;
}

// All that the reader has chosen. It is kept in the history's entry, so Back and Reload find it there.
const state = {tables: {}, folds: {}, ...history.state};
const remember = () => history.replaceState(state, "");
addEventListener("popstate", remember);  // a link within the page makes a new entry

const tables = new Map([...document.querySelectorAll(".long")].map(root =>
  [root.id, new LongTable(root, state.tables[root.id] ??= {}, remember)]));

for (const table of document.querySelectorAll("table.sorts")) sortShortTable(table, [...table.tBodies[0].rows]);

for (const link of document.querySelectorAll("a[data-choices]")) {
  link.onclick = () => tables.get(link.dataset.table).change({search: "", sort: null, ...JSON.parse(link.dataset.choices)});
}

const folds = [...document.querySelectorAll("details")];
let openedForPrint = [];
for (const fold of folds) {
  fold.open = state.folds[fold.id] ?? fold.open;
  fold.querySelector("summary").onclick = () => {
    state.folds[fold.id] = !fold.open;  // which the click is about to make it
    remember();
  };
}
addEventListener("beforeprint", () => {
  openedForPrint = folds.filter(fold => !fold.open);
  for (const fold of openedForPrint) fold.open = true;
});
addEventListener("afterprint", () => {
  for (const fold of openedForPrint.splice(0)) fold.open = false;
});
