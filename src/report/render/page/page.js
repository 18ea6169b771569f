// Builds the page from the report. Strings from the report only ever become text nodes.

const FIRST_ROWS = 12;
const MORE_ROWS = 200; // the rest stay out of the document, which keeps long tables quick

const textOf = (cell) => (Array.isArray(cell) ? cell[0] : cell ?? "");
const valueOf = (cell) => (Array.isArray(cell) ? cell[1] : -Infinity);

// Prose has commands between backticks.
const prose = (text) => text.split("`").map((part, i) => (i % 2 ? element("code", "", part) : part));

function kindOf(cells) {
  if (cells.some(Array.isArray)) return "number";
  return cells.some((cell) => textOf(cell).length > 36) ? "long" : "short";
}

function cellView(cell, kind, barScale) {
  const [first, ...rest] = textOf(cell).split("\n");
  const view = element("td", kind, first);
  if (rest.length) view.append(element("small", "", rest.join("\n")));
  if (barScale) {
    const value = Array.isArray(cell) ? cell[1] : 0;
    const fill = element("i", value < 0 ? "less" : "");
    fill.style.width = `${(100 * Math.abs(value)) / barScale}%`;
    view.append(element("span", "bar", fill));
  }
  return view;
}

function addTable(section, { columns, rows, bar }) {
  const kinds = columns.map((_, i) => kindOf(rows.map((row) => row[i])));
  const numeric = kinds.map((kind) => kind === "number");
  const barScale = largest(rows.map((row) => (Array.isArray(row[bar]) ? Math.abs(row[bar][1]) : 0)));
  const body = element("tbody");
  const more = element("button");
  const filter = element("input");
  const sorted = rows.slice();
  let limit = rows.length > 2 * FIRST_ROWS ? FIRST_ROWS : rows.length;

  function fill() {
    const wanted = filter.value.toLowerCase();
    const matches = (row) => row.some((cell) => textOf(cell).toLowerCase().includes(wanted));
    const found = wanted ? sorted.filter(matches) : sorted;
    const cells = (row) => columns.map((_, i) => cellView(row[i], kinds[i], i === bar && barScale));
    body.replaceChildren(...found.slice(0, limit).map((row) => element("tr", "", ...cells(row))));
    more.hidden = found.length <= limit;
    more.textContent = `Show more (${found.length - limit} left)`;
  }

  function sortBy(i) {
    const before = heads[i].getAttribute("aria-sort");
    const descending = before ? before === "ascending" : numeric[i];
    for (const head of heads) head.removeAttribute("aria-sort");
    heads[i].setAttribute("aria-sort", descending ? "descending" : "ascending");
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = numeric[i]
      ? (a, b) => valueOf(a[i]) - valueOf(b[i]) || 0
      : (a, b) => collator.compare(textOf(a[i]), textOf(b[i]));
    sorted.sort(descending ? (a, b) => compare(b, a) : compare);
    fill();
  }

  const heads = columns.map((name, i) => {
    const button = element("button", "", name);
    button.onclick = () => sortBy(i);
    const head = element("th", numeric[i] ? "number" : "", button);
    if (i === bar && barScale) head.append(element("span", "bar"));
    return head;
  });
  more.onclick = () => {
    limit += MORE_ROWS;
    fill();
  };
  Object.assign(filter, { type: "search", placeholder: "Filter", ariaLabel: "Filter", oninput: fill });
  if (rows.length > limit) section.prepend(filter);
  const table = element("table", "", element("thead", "", element("tr", "", ...heads)), body);
  section.append(element("div", "scroll", table), more);
  fill();
}

function addChapter(main, { title, text, chart, table, points }) {
  const section = element("section", "", element("h2", "", title));
  main.append(section);
  if (text) section.append(element("p", "", ...prose(text)));
  if (chart) CHARTS[chart.kind](section, chart);
  if (table.rows.length) addTable(section, table);
  if (points.length) section.append(element("ul", "", ...points.map((p) => element("li", "", ...prose(p)))));
}

function themeButton() {
  const button = element("button");
  const choose = (dark) => {
    document.documentElement.classList.toggle("dark", dark);
    button.textContent = dark ? "Light" : "Dark";
    button.onclick = () => choose(!dark);
    repaint();
  };
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.onchange = () => choose(system.matches);
  choose(system.matches);
  return button;
}

function show(report) {
  const main = document.querySelector("main");
  document.title = `${report.title} - tare`;
  const figures = report.figures.map(([label, value]) => element("div", "", label, element("b", "", value)));
  main.append(
    element("header", "", themeButton(), element("h1", "", report.title), element("p", "", report.subtitle)),
    element("div", "figures", ...figures),
  );
  for (const chapter of report.chapters) addChapter(main, chapter);
  main.append(element("footer", "", `Written by tare ${report.version}`));
  addEventListener("resize", repaint);
  repaint();
}

show(JSON.parse(document.getElementById("report").textContent));
