
// A matrix row expands to show the details of its test.

// formatRowLink returns the URL fragment of row.
function formatRowLink(row) {
  return `#${new URLSearchParams({ package: row.package, test: row.test })}`;
}

// createCopyButton falls back to selecting element, because the Clipboard API requires a secure context.
function createCopyButton(label, element, text) {
  const button = createButton("copy", copyText, label);
  async function copyText() {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(element);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected; copy it with the keyboard";
    }
    button.addEventListener("blur", () => (button.textContent = label), { once: true });
  }
  return button;
}

function createAttempt(attempt, index, attempts) {
  const heading = attempts.length > 1 && joinFields(
    `attempt ${index + 1}: ${attempt.outcome}${attempt.discounted ? " (not counted)" : ""}`,
    attempt.reason,
    data.places[attempt.place],
  );
  return createElement(
    "div",
    "",
    heading && createElement("p", "dim", heading),
    ...(attempt.facts ?? []).map((text) => createElement("p", "dim", text)),
    attempt.output && createOutput(attempt.output),
  );
}

function describeOutcome(cell) {
  if (cell.isPropagated) return `${cell.outcome} in a subtest`;
  return cell.outcome === "allowed" ? "allowed to fail" : cell.outcome;
}

function createDetail(row) {
  const warning = row.unexecutedReason && createElement("p", "warning", `Ran on no target: ${row.unexecutedReason}`);
  const detail = createElement("td", "", warning);
  detail.colSpan = columns.length + 1;
  row.cells.forEach((cell, column) => {
    if (!cell) return;
    const sharedSuffix = cell.isShared ? " (one run, shared between targets)" : "";
    detail.append(createElement("h3", cell.outcome, `${columns[column]}: ${describeOutcome(cell)}${sharedSuffix}`));
    if (cell.reason) detail.append(createElement("p", "", cell.reason));
    if (cell.attempts.length < 2) {
      detail.append(...cell.locations.map((text) => createElement("p", "dim", `on ${text}`)));
    }
    detail.append(...cell.attempts.map(createAttempt));
  });
  if (row.rerunCommands) {
    const command = createOutput(row.rerunCommands);
    const copyButton = createCopyButton("Copy", command, row.rerunCommands);
    detail.append(createElement("h3", "", "To reproduce ", copyButton), command);
  }
  const link = createElement("a", "", "Link to this result");
  link.href = formatRowLink(row);
  detail.append(createElement("p", "", link));
  return createElement("tr", "detail", detail);
}
