
// The header shows the verdict and one card per target. The cards' counts sum to the headline's.

function createCard(target) {
  const card = createElement("div", "card", createElement("strong", "", target.name));
  if (target.counts) {
    const counts = Object.keys(outcomeSymbols)
      .filter((outcome) => target.counts[outcome])
      .map((outcome) => createElement("span", outcome, `${target.counts[outcome]} ${outcome}`));
    if (counts.length === 0) counts.push(createElement("span", "skip", "no unshared tests"));
    card.append(createElement("div", "", ...counts, createElement("span", "dim", formatSeconds(target.seconds))));
  }
  card.append(...(target.lines ?? []).map((line) => createElement("div", "dim", line)));
  if (target.trouble) card.append(createElement("div", target.missing ? "fail" : "dim", target.trouble));
  if (target.fix) card.append(createElement("div", target.missing ? "" : "dim", `fix: ${target.fix}`));
  return card;
}

function renderHeader() {
  document.title = `${data.word}: gpurun`;
  getById("verdict").textContent = data.word;
  getById("verdict").className = data.passed ? "pass" : "fail";
  getById("details").textContent = data.details;
  if (data.started) getById("started").append("Started ", createTime(data.started));
  for (const problem of data.problems ?? []) getById("remarks").append(createElement("li", "fail", problem));
  for (const note of data.notes ?? []) getById("remarks").append(createElement("li", "warning", note));
  for (const statistic of data.facts ?? []) getById("remarks").append(createElement("li", "", statistic));
  getById("targets").append(...(data.cards ?? []).map(createCard));
}

renderHeader();
