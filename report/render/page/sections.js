
// The static sections: output outside any test, benchmarks and hosts.

function renderProcessOutput() {
  const processesByOutput = new Map();
  for (const process of processes.filter((process) => process.output)) {
    if (!processesByOutput.has(process.output)) processesByOutput.set(process.output, new Set());
    const host = hosts.length > 1 && formatHostName(hosts[process.host]);
    processesByOutput.get(process.output).add(joinFields(`${process.label} on ${process.target}`, host));
  }
  for (const [output, names] of processesByOutput) {
    getById("outside").append(createElement("h3", "", [...names].join(", ")), createOutput(output));
  }
  getById("outside").hidden = processesByOutput.size === 0;
}

function renderBenchmarks() {
  if (!data.benchmarks) return;
  const [[, ...headings], ...lines] = data.benchmarks;
  const createTableRow = (tag, cells) => createElement("tr", "", ...cells.map((cell) => createElement(tag, "", cell)));
  const table = getById("benchmarks").querySelector("table");
  table.tHead.append(createTableRow("th", ["", ...headings]));
  for (const cells of lines) table.tBodies[0].append(createTableRow("td", cells));
  getById("benchmarks").hidden = false;
}

// createCapabilities omits a device's memory size, which is shown next to its name.
function createCapabilities(capabilities) {
  const items = Object.entries(capabilities ?? {})
    .filter(([name]) => !name.endsWith(".memory"))
    .map(([name, value]) => createElement("code", "", value ? `${name} ${value}` : name));
  return createElement("div", "capabilities", ...items);
}

function describeDevice(device) {
  if (device.software) return `${device.name}, software`;
  if (device.memory_bytes) return `${device.name}, ${formatBytes(device.memory_bytes)}`;
  return device.name;
}

function renderHosts() {
  for (const host of hosts) {
    const duration = `, and took ${formatSeconds(host.seconds)}`;
    const timing = createElement("div", "dim", "Started ", createTime(host.started), duration);
    const heading = createElement("h3", "", formatHostName(host));
    getById("hosts").append(heading, timing, createCapabilities(host.capabilities));
    for (const device of host.devices ?? []) {
      const failure = device.failed && createElement("span", "fail", ` hardware failed: ${device.failed}`);
      const deviceId = createElement("span", "dim", device.id);
      const line = createElement("div", "", `${describeDevice(device)} `, deviceId, failure);
      getById("hosts").append(line, createCapabilities(device.capabilities));
    }
  }
}

renderProcessOutput();
renderBenchmarks();
renderHosts();
