
// All runs of a merged report share the time axis. They can be days apart, so the axis compresses and marks long idle
// intervals.

// In pixels.
const tickSpacing = 120;
const tickLabelWidth = 90;

// listSpans returns the interval in which each host ran its processes, in seconds from the start of the report.
function listSpans() {
  const getStartOffset = (host) => Math.max(0, (Date.parse(host.started) - Date.parse(data.started)) / 1000 || 0);
  const spans = hosts.map((host) => ({ start: getStartOffset(host), end: 0 }));
  for (const { host, offset, seconds } of processes) {
    const span = spans[host];
    if (span) Object.assign(span, { start: Math.min(span.start, offset), end: Math.max(span.end, offset + seconds) });
  }
  return spans.filter(({ start, end }) => end > start).sort((a, b) => a.start - b.start);
}

// listSegments returns the intervals that are drawn to scale, each with its position on the axis in seconds. A gap that
// is longer than the mean span separates two of them.
function listSegments() {
  const spans = listSpans();
  const meanSeconds = spans.reduce((sum, { start, end }) => sum + end - start, 0) / spans.length;
  const mergedSegments = [];
  for (const span of spans) {
    const lastSegment = mergedSegments.at(-1);
    const isAdjacent = lastSegment && span.start - lastSegment.end <= meanSeconds;
    if (isAdjacent) lastSegment.end = Math.max(lastSegment.end, span.end);
    else mergedSegments.push({ ...span, position: lastSegment ? getEndPosition(lastSegment) + meanSeconds / 4 : 0 });
  }
  return mergedSegments;
}

function getEndPosition(segment) {
  return segment.position + segment.end - segment.start;
}

const segments = listSegments();
const axisSeconds = Math.max(0.001, ...segments.map(getEndPosition));

// offsetToPosition converts offset, in seconds from the start of the report, to seconds along the axis.
function offsetToPosition(offset) {
  const segment = segments.findLast(({ start }) => start <= offset);
  return segment ? segment.position + offset - segment.start : 0;
}

function createGapMarker(previousSegment, segment, pixelsPerSecond) {
  const marker = createElement("span", "gap");
  marker.title = `Nothing ran for ${formatSeconds(segment.start - previousSegment.end)}, which is not drawn to scale`;
  marker.style.left = `${getEndPosition(previousSegment) * pixelsPerSecond}px`;
  marker.style.width = `${(segment.position - getEndPosition(previousSegment)) * pixelsPerSecond}px`;
  return marker;
}

// createAxisMarks returns the ticks, each labeled with its actual offset, and the markers of the compressed gaps.
function createAxisMarks(pixelsPerSecond) {
  const axisMarks = [];
  let labelEnd = 0;
  segments.forEach((segment, index) => {
    if (index > 0) axisMarks.push(createGapMarker(segments[index - 1], segment, pixelsPerSecond));
    const firstLeft = segment.position * pixelsPerSecond;
    const lastLeft = Math.min(
      Math.max(firstLeft, getEndPosition(segment) * pixelsPerSecond - tickLabelWidth),
      axisSeconds * pixelsPerSecond - tickLabelWidth,
    );
    for (let left = Math.max(firstLeft, labelEnd); left <= lastLeft; left += tickSpacing) {
      const tick = createElement("span", "tick", formatSeconds(segment.start + (left - firstLeft) / pixelsPerSecond));
      tick.style.left = `${left}px`;
      axisMarks.push(tick);
      labelEnd = left + tickLabelWidth;
    }
  });
  return axisMarks;
}
