
// The matrix has a row for each test, and a column for each target that ran.

const rowsPerPage = 100;
const maxNameLength = 300;
const maxSummaryLength = 100;
// Minimum widths in pixels. In a narrower viewport, each test's results wrap below its name.
const nameWidth = 260;
const cellWidth = 110;

// decodeRow expands the one-letter keys that keep a large report small.
function decodeRow(row) {
  return {
    package: data.packages[row.p],
    test: row.t,
    cells: row.c.map(decodeCell),
    unexecutedReason: row.n,
    rerunCommands: row.x,
  };
}

// decodeCell returns null for a target on which the test has no result.
function decodeCell(cell) {
  if (!cell) return null;
  return {
    outcome: cell.o,
    isPropagated: cell.e,
    seconds: cell.s ?? 0,
    reason: cell.r,
    isShared: cell.h,
    hasUncomparedValues: cell.u,
    locations: (cell.w ?? []).map((index) => data.places[index]),
    attempts: cell.a ?? [],
  };
}

const rows = (data.rows ?? []).map(decodeRow);

const topLevelRows = new Map();
for (const row of rows) {
  if (!row.test.includes("/")) topLevelRows.set(`${row.package} ${row.test}`, row);
}

function createOutcomeFilter(outcome) {
  return (row) => row.cells.some((cell) => cell?.outcome === outcome && !cell.isPropagated);
}

function hasDifferentOutcomes(row) {
  const countedCells = row.cells.filter((cell) => !cell?.isPropagated);
  return countedCells.some((cell) => cell?.outcome !== countedCells[0]?.outcome);
}

// A filter's totalKey selects its count in data.totals, which counts results and not rows.
const filters = {
  All: { matches: () => true },
  Failed: { totalKey: "fail", matches: createOutcomeFilter("fail") },
  "Not run": { totalKey: "notrun", matches: createOutcomeFilter("notrun") },
  "Allowed to fail": { totalKey: "allowed", matches: createOutcomeFilter("allowed") },
  Flaky: { totalKey: "flaky", matches: createOutcomeFilter("flaky") },
  xfail: { totalKey: "xfail", matches: createOutcomeFilter("xfail") },
  Skipped: { totalKey: "skip", matches: createOutcomeFilter("skip") },
  Passed: { totalKey: "pass", matches: createOutcomeFilter("pass") },
  "Ran on no target": { totalKey: "nowhere", matches: (row) => Boolean(row.unexecutedReason) },
  "Not compared": { totalKey: "uncompared", matches: (row) => row.cells.some((cell) => cell?.hasUncomparedValues) },
  "Targets differ": { matches: hasDifferentOutcomes },
};

// view holds the selected filter, the index of the column to sort by duration (or null), the row in the URL fragment,
// the matching rows, and the number of those that are rendered.
const view = { filter: filters.All, sortColumn: null, linkedRow: null, matchingRows: rows, renderedCount: 0 };

// explainMissingResult states only what the report records. A build, a rule or a flag can exclude a test from a target.
function explainMissingResult(row, column) {
  const [topLevel, subtest] = row.test.split("/");
  const parent = subtest !== undefined && topLevelRows.get(`${row.package} ${topLevel}`)?.cells[column];
  if (!parent) return row.test === "" ? "" : "not on this target";
  if (parent.outcome === "skip") return "its test was skipped";
  return parent.outcome === "pass" ? "no such subtest" : "not reached";
}

// summarizeCell returns cell.reason or, for a failure without one, the last line of its output.
function summarizeCell(cell) {
  if (cell.reason || cell.outcome !== "fail") return cell.reason;
  const failure = cell.attempts.find((attempt) => attempt.outcome === "fail" && !attempt.discounted);
  const line = (failure?.output ?? "").trim().split("\n").pop().trim();
  return line.length > maxSummaryLength ? `${line.slice(0, maxSummaryLength)}…` : line;
}

function createCell(row, column) {
  const cell = row.cells[column];
  const target = createElement("span", "target", columns[column]);
  if (!cell) return createElement("td", "dim", target, explainMissingResult(row, column));
  if (cell.isPropagated) return createElement("td", "dim", target, describeOutcome(cell));
  return createElement(
    "td",
    cell.outcome,
    target,
    `${outcomeSymbols[cell.outcome]} ${describeOutcome(cell)}`,
    cell.seconds >= 0.01 && createElement("span", "dim", formatSeconds(cell.seconds)),
    summarizeCell(cell) && createElement("div", "note", summarizeCell(cell)),
    hosts.length > 1 && createElement("div", "note", cell.locations.join("; ")),
  );
}

function createRow(row) {
  const heading = createElement("th");
  heading.scope = "row";
  const tableRow = createElement("tr", "", heading, ...columns.map((_, column) => createCell(row, column)));

  let detail = null; // Created when the row is first expanded.
  function toggleDetail() {
    if (detail) {
      detail.hidden = !detail.hidden;
    } else {
      detail = createDetail(row);
      tableRow.after(detail);
    }
    toggle.setAttribute("aria-expanded", String(!detail.hidden));
    // Keep the URL fragment in sync with the expanded row.
    if (!detail.hidden) history.replaceState(null, "", formatRowLink(row));
  }

  const packageName = createElement("span", "dim", `${row.package} `);
  const testLabel = row.test.slice(0, maxNameLength) || "(package)";
  const testName = createElement("span", row.unexecutedReason ? "warning" : "", testLabel);
  const toggle = createButton("name", toggleDetail, packageName, testName);
  toggle.setAttribute("aria-expanded", "false");
  toggle.tabIndex = -1;
  toggle.addEventListener("focus", () => setTabStop(getById("matrix"), ".name", toggle));
  heading.append(toggle);
  if (row.unexecutedReason && row.cells.every((cell) => !cell)) {
    heading.append(createElement("div", "note", row.unexecutedReason));
  }
  return tableRow;
}

// appendRowPage renders the next rowsPerPage rows and returns the first of them.
// Pagination keeps the load time low for a report of any size.
function appendRowPage() {
  const newRows = view.matchingRows.slice(view.renderedCount, view.renderedCount + rowsPerPage).map(createRow);
  getById("matrix").tBodies[0].append(...newRows);
  view.renderedCount += newRows.length;
  getById("count").textContent = `${view.renderedCount} of ${view.matchingRows.length} rows shown`;
  getById("more").hidden = view.renderedCount === view.matchingRows.length;
  return newRows[0];
}

// getSearchText returns the searchable text of row, which it computes once and caches.
function getSearchText(row) {
  if (row.searchText === undefined) {
    const cells = row.cells.filter(Boolean);
    const attempts = cells.flatMap((cell) => cell.attempts);
    row.searchText = [
      row.package,
      row.test,
      row.unexecutedReason,
      cells.map((cell) => [cell.reason, hosts.length > 1 ? cell.locations : []]),
      attempts.map((attempt) => [attempt.reason, attempt.facts, attempt.output]),
    ].flat(3).join("\n").toLowerCase();
  }
  return row.searchText;
}

// renderFilteredCount shows rowCount, the number of search matches that the filter hides.
function renderFilteredCount(rowCount) {
  const rowsPhrase = rowCount === 1 ? "row that matches" : "rows that match";
  getById("filtered-count").textContent = rowCount > 0 ? `The filter hides ${rowCount} ${rowsPhrase} the search.` : "";
  getById("clear-filter").hidden = rowCount === 0;
}

function refreshMatrix() {
  const words = getById("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const matchesQuery = (row) => words.every((word) => getSearchText(row).includes(word));
  const searchMatches = rows.filter((row) => row !== view.linkedRow && matchesQuery(row));
  view.matchingRows = searchMatches.filter(view.filter.matches);
  renderFilteredCount(words.length > 0 ? searchMatches.length - view.matchingRows.length : 0);
  if (view.sortColumn !== null) {
    const getSeconds = (row) => row.cells[view.sortColumn]?.seconds ?? -1;
    view.matchingRows.sort((a, b) => getSeconds(b) - getSeconds(a));
  }
  if (view.linkedRow) view.matchingRows.unshift(view.linkedRow);
  for (const button of getById("filters").children) {
    button.setAttribute("aria-pressed", String(filters[button.value] === view.filter));
  }
  getById("matrix").querySelectorAll("thead th + th").forEach((heading, column) => {
    heading.setAttribute("aria-sort", column === view.sortColumn ? "descending" : "none");
  });
  view.renderedCount = 0;
  getById("matrix").tBodies[0].replaceChildren();
  setTabStop(getById("matrix"), ".name", appendRowPage()?.querySelector(".name"));
}

function updateView(changes) {
  Object.assign(view, { linkedRow: null }, changes);
  refreshMatrix();
}

// setSearchQuery enters query in the search field and clears the filter.
function setSearchQuery(query) {
  getById("search").value = query;
  updateView({ filter: filters.All });
  getById("search").scrollIntoView();
}

// openLinkedRow expands the row in the URL fragment and moves it to the top, because it may not be on the first page.
function openLinkedRow() {
  const linkParams = new URLSearchParams(location.hash.slice(1));
  const isLinked = (row) => row.test === linkParams.get("test") && row.package === linkParams.get("package");
  const linkedRow = rows.find(isLinked);
  if (!linkedRow) return;
  updateView({ linkedRow });
  const toggle = getById("matrix").querySelector(".name");
  toggle.click();
  toggle.focus({ preventScroll: true });
  toggle.closest("tr").scrollIntoView();
}

function moveBetweenRows(event) {
  const toggles = [...getById("matrix").querySelectorAll(".name")];
  const index = toggles.indexOf(event.target);
  if (index < 0) return;
  moveFocus(event, {
    ArrowUp: () => toggles[index - 1],
    ArrowDown: () => toggles[index + 1],
    Home: () => toggles[0],
    End: () => toggles.at(-1),
  });
}

function renderFilters() {
  for (const [name, filter] of Object.entries(filters)) {
    if (filter !== filters.All && !rows.some(filter.matches)) continue;
    const total = filter.totalKey ? ` ${data.totals[filter.totalKey]}` : "";
    const button = createButton("", () => updateView({ filter }), name + total);
    button.value = name;
    getById("filters").append(button);
  }
}

function createColumnHeading(target, column) {
  const toggleSort = () => updateView({ sortColumn: view.sortColumn === column ? null : column });
  const button = createButton("sort", toggleSort, target, createElement("span", "", " by time"));
  return createElement("th", "", button);
}

function updateMatrixLayout() {
  const isNarrow = getById("matrix").parentElement.clientWidth < nameWidth + columns.length * cellWidth;
  getById("matrix").classList.toggle("stacked", isNarrow);
}

function renderMatrix() {
  getById("matrix").tHead.rows[0].append(createElement("th", "", "Test"), ...columns.map(createColumnHeading));
  getById("matrix").style.setProperty("--cell", `${Math.min(22, 68 / columns.length)}%`);
  renderFilters();
  getById("search").addEventListener("input", () => updateView({}));
  getById("matrix").addEventListener("keydown", moveBetweenRows);
  getById("clear-filter").addEventListener("click", () => {
    updateView({ filter: filters.All });
    getById("search").focus();
  });
  getById("more").addEventListener("click", () => {
    const firstNewRow = appendRowPage();
    firstNewRow?.querySelector("button").focus();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === getById("search")) return;
    event.preventDefault();
    getById("search").focus();
  });
  addEventListener("resize", updateMatrixLayout);
  updateMatrixLayout();
  refreshMatrix();
}

renderMatrix();
