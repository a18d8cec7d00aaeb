
// The timeline has one lane per device, with one bar per process that used the device. Every bar is at least
// minBarWidth pixels wide, so that it can be clicked. Bars that would overlap at the current zoom are stacked.

const barHeight = 20;
const barGap = 3;
const minBarWidth = 10;
const maxTrackWidth = 200000;
const maxBars = 5000;

// Each lane is a track element and its bars. zoom is 1 if the whole run fits in the viewport.
const timeline = { lanes: [], axis: createElement("div", "track"), zoom: 1, selectedBar: null };

function describeProcess(process, deviceUsage) {
  const peakBytes = deviceUsage?.peak_bytes;
  return joinFields(
    `${process.label} on ${process.target}`,
    `${formatSeconds(process.seconds)} from ${formatSeconds(process.offset)}`,
    process.exit,
    process.values_differ && "failed: its values differ from the reference's",
    process.peak_host_bytes && `host memory ${formatBytes(process.peak_host_bytes)}`,
    peakBytes && `device memory ${formatBytes(peakBytes)} of ${formatBytes(deviceUsage.total_bytes)}`,
    process.device_use && `device ${process.device_use}: ${process.use_evidence}`,
    process.set_aside && "rerun with exclusive access",
    deviceUsage?.left_held_bytes && `${formatBytes(deviceUsage.left_held_bytes)} leaked`,
    deviceUsage?.xids && `Xid ${deviceUsage.xids.join(", ")}`,
  );
}

// getHue assigns each package a hue. Golden-angle steps keep consecutive hues distinct.
const hues = new Map();
function getHue(process) {
  if (!hues.has(process.package)) hues.set(process.package, 60 + ((hues.size * 137.5) % 240));
  return hues.get(process.package);
}

// createBar returns the bar of process. deviceUsage is its usage of the lane's device, if the lane has one.
function createBar(process, deviceUsage) {
  const description = describeProcess(process, deviceUsage);
  function selectBar() {
    timeline.selectedBar?.setAttribute("aria-pressed", "false");
    timeline.selectedBar = bar;
    bar.setAttribute("aria-pressed", "true");
    setTabStop(getById("timeline"), ".bar", bar);
    const showTestsButton = createButton("copy", () => setSearchQuery(process.label), "Show its package's tests");
    getById("picked").replaceChildren(`${description} `, showTestsButton);
  }
  const bar = createButton(process.failed ? "bar fail" : "bar", selectBar, process.package.split("/").pop());
  bar.addEventListener("focus", selectBar);
  bar.title = description;
  bar.ariaLabel = joinFields(process.failed && "failed", description);
  bar.tabIndex = -1;
  bar.style.setProperty("--hue", getHue(process));
  if (deviceUsage?.peak_bytes) {
    const memory = createElement("span", "memory");
    memory.style.height = `${Math.min(100, (100 * deviceUsage.peak_bytes) / deviceUsage.total_bytes)}%`;
    bar.append(memory);
  }
  return { process, element: bar };
}

function findDeviceUsage(process, device) {
  return process.devices?.find((usage) => usage.id === device.id);
}

// moveBetweenBars moves the focus within a lane, or to the bar with the nearest start time in an adjacent lane.
function moveBetweenBars(event) {
  const lanes = timeline.lanes.filter((lane) => lane.bars.length > 0);
  const laneIndex = lanes.findIndex((lane) => lane.track === event.target.parentElement);
  if (laneIndex < 0) return;
  const { bars } = lanes[laneIndex];
  const index = bars.findIndex((bar) => bar.element === event.target);
  const getDistance = (bar) => Math.abs(bar.process.offset - bars[index].process.offset);
  const findNearest = (lane) => lane?.bars.reduce((a, b) => (getDistance(b) < getDistance(a) ? b : a)).element;
  moveFocus(event, {
    ArrowLeft: () => bars[index - 1]?.element,
    ArrowRight: () => bars[index + 1]?.element,
    ArrowUp: () => findNearest(lanes[laneIndex - 1]),
    ArrowDown: () => findNearest(lanes[laneIndex + 1]),
    Home: () => bars[0].element,
    End: () => bars.at(-1).element,
  });
}

// addLane adds the lane of a device or, if device is null, that of the processes without one.
function addLane(host, device, laneProcesses) {
  const name = joinFields(hosts.length > 1 && formatHostName(host), device ? abbreviateId(device.id) : "no device");
  const bars = laneProcesses.map((process) => createBar(process, device && findDeviceUsage(process, device)));
  const track = createElement("div", "track", ...bars.map((bar) => bar.element));
  timeline.lanes.push({ track, bars });
  const label = createElement("div", device?.failed ? "fail" : "", name);
  getById("timeline").append(createElement("div", "lane", label, track));
}

function layOutLane({ track, bars }, width) {
  const pixelsPerSecond = (width - minBarWidth) / axisSeconds;
  const levelEnds = []; // The right edge of the last bar at each stack level.
  for (const { process, element } of bars) {
    const left = Math.round(offsetToPosition(process.offset) * pixelsPerSecond);
    const barWidth = Math.max(minBarWidth, Math.floor(process.seconds * pixelsPerSecond) - 1);
    let level = levelEnds.findIndex((end) => end <= left);
    if (level < 0) level = levelEnds.length;
    levelEnds[level] = left + barWidth + 1;
    const top = level * (barHeight + barGap);
    Object.assign(element.style, { left: `${left}px`, width: `${barWidth}px`, top: `${top}px` });
  }
  track.style.width = `${width}px`;
  track.style.height = `${Math.max(1, levelEnds.length) * (barHeight + barGap) - barGap}px`;
}

function layOutAxis(width) {
  timeline.axis.replaceChildren(...createAxisMarks((width - minBarWidth) / axisSeconds));
  timeline.axis.style.width = `${width}px`;
}

function getViewportWidth() {
  return Math.max(100, getById("timeline").clientWidth - timeline.axis.previousElementSibling.offsetWidth - 1);
}

// setZoom keeps the selected bar in view, or else the time at the left edge.
function setZoom(zoom) {
  const scroller = getById("timeline");
  const unzoomedScrollLeft = scroller.scrollLeft / timeline.zoom;
  const viewportWidth = getViewportWidth();
  const maxZoom = maxTrackWidth / viewportWidth;
  timeline.zoom = Math.max(1, Math.min(zoom, maxZoom));
  const width = Math.floor(viewportWidth * timeline.zoom);
  for (const lane of timeline.lanes) layOutLane(lane, width);
  layOutAxis(width);
  scroller.scrollLeft = timeline.selectedBar
    ? timeline.selectedBar.offsetLeft - viewportWidth / 2
    : unzoomedScrollLeft * timeline.zoom;
  getById("zoom-in").disabled = timeline.zoom === maxZoom;
  getById("zoom-out").disabled = timeline.zoom === 1;
  getById("zoom-fit").disabled = timeline.zoom === 1;
}

// computeInitialZoom returns a zoom at which the lane with the most bars fits in about levelCount stack levels.
function computeInitialZoom() {
  const levelCount = 4;
  const maxBarCount = Math.max(0, ...timeline.lanes.map((lane) => lane.bars.length));
  return (2 * maxBarCount * minBarWidth) / levelCount / getViewportWidth();
}

function renderTimeline() {
  const compareByPriority = (a, b) => Boolean(b.failed) - Boolean(a.failed) || b.seconds - a.seconds;
  const visibleProcesses = [...processes].sort(compareByPriority).slice(0, maxBars).sort((a, b) => a.offset - b.offset);
  if (visibleProcesses.length < processes.length) {
    const note = ` (the failed and the longest, ${maxBars} of ${processes.length})`;
    getById("timeline-title").append(createElement("span", "dim", note));
  }
  getById("timeline").append(createElement("div", "lane axis", createElement("div"), timeline.axis));
  hosts.forEach((host, hostIndex) => {
    const hostProcesses = visibleProcesses.filter((process) => process.host === hostIndex);
    for (const device of host.devices ?? []) {
      addLane(host, device, hostProcesses.filter((process) => findDeviceUsage(process, device)));
    }
    const cpuProcesses = hostProcesses.filter((process) => !process.devices);
    if (cpuProcesses.length > 0) addLane(host, null, cpuProcesses);
  });
  setTabStop(getById("timeline"), ".bar", getById("timeline").querySelector(".bar"));
  getById("timeline").addEventListener("keydown", moveBetweenBars);
  getById("zoom-in").addEventListener("click", () => setZoom(timeline.zoom * 2));
  getById("zoom-out").addEventListener("click", () => setZoom(timeline.zoom / 2));
  getById("zoom-fit").addEventListener("click", () => setZoom(1));
  addEventListener("resize", () => setZoom(timeline.zoom));
  setZoom(computeInitialZoom());
}

renderTimeline();
