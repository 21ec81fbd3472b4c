// A lane per target with its score, suspect ranges and marks. Dragging scrubs, and the wheel zooms.

import { coalesceCalls, getJson } from "./api.js";
import { getElement, getPointerPosition, getWheelZoom, resetCanvas, scrollToRange } from "./dom.js";
import { clamp } from "./geometry.js";
import { seekFrame } from "./player.js";
import { getTargetColor, reportError, store, updateStore } from "./store.js";

// In CSS pixels.
const LABEL_WIDTH = 96;
const RULER_HEIGHT = 18;
const MIN_LANE_HEIGHT = 21;
const LANE_GAP = 3;
const SUSPECT_HEIGHT = 5;
const MIN_SUSPECT_WIDTH = 3;
const MIN_TICK_SPACING = 70;
const MARK_RADIUS = 5;
const MIN_VISIBLE_FRAMES = 20;

const canvas = getElement("timeline");
let zoomedRange = null; // {first, count}, or null for the whole video.
let scores = { first: 0, bin_size: 1, targets: [] }; // The lowest score in each bin of frames, or null.
let plotWidth = 1;
let renderedIndex = null;
let renderedName = null;

const getFrameCount = () => store.server.video.frame_count;
const getRange = () => zoomedRange ?? { first: 0, count: getFrameCount() };
const convertToX = (index) => LABEL_WIDTH + ((index - getRange().first) / getRange().count) * plotWidth;
const convertToIndex = (x) => getRange().first + ((x - LABEL_WIDTH) / plotWidth) * getRange().count;
const getThemeColor = (name) => getComputedStyle(canvas).getPropertyValue(`--${name}`);

function getLaneHeight() {
  const availableHeight = getElement("timeline-scroller").clientHeight - RULER_HEIGHT;
  return Math.max(MIN_LANE_HEIGHT, Math.floor(availableHeight / Math.max(1, store.names.length)));
}

export const refreshTimeline = coalesceCalls(async () => {
  try {
    const { suspects, ...response } = await getJson("timeline", { ...getRange(), bin_count: plotWidth });
    scores = response;
    updateStore({ suspects });
  } catch (error) {
    reportError(error);
  }
});

function setRange(first, count) {
  count = Math.max(MIN_VISIBLE_FRAMES, Math.round(count));
  zoomedRange = count < getFrameCount() ? { first: clamp(Math.round(first), 0, getFrameCount() - count), count } : null;
  refreshTimeline();
  updateStore();
}

export function initTimeline() {
  const scrub = (event) => {
    const { first, count } = getRange();
    seekFrame(clamp(Math.floor(convertToIndex(getPointerPosition(event, canvas)[0])), first, first + count - 1));
  };
  canvas.addEventListener("pointerdown", (event) => {
    const [x, y] = getPointerPosition(event, canvas);
    const name = store.names[Math.floor((y - RULER_HEIGHT) / getLaneHeight())];
    if (name !== undefined) updateStore({ selectedName: name });
    if (x < LABEL_WIDTH) return;
    canvas.setPointerCapture(event.pointerId);
    scrub(event);
  });
  canvas.addEventListener("pointermove", (event) => canvas.hasPointerCapture(event.pointerId) && scrub(event));
  const zoomAtPointer = (event) => {
    const [x] = getPointerPosition(event, canvas);
    if (x < LABEL_WIDTH) return; // Over the names, the wheel scrolls the lanes.
    event.preventDefault();
    const count = Math.max(MIN_VISIBLE_FRAMES, getRange().count / getWheelZoom(event));
    setRange(convertToIndex(x) + ((event.deltaX + LABEL_WIDTH - x) / plotWidth) * count, count);
  };
  canvas.addEventListener("wheel", zoomAtPointer, { passive: false });
}

export function renderTimeline() {
  plotWidth = Math.max(1, canvas.clientWidth - LABEL_WIDTH);
  const index = store.requestedIndex;
  const { first, count } = getRange();
  if (zoomedRange && index !== renderedIndex && (index < first || index >= first + count)) {
    setRange(index - count / 4, count);
  }
  renderedIndex = index;
  const lanes = store.names.length ? store.names : [null];
  canvas.style.height = `${RULER_HEIGHT + lanes.length * getLaneHeight()}px`;
  if (store.selectedName !== renderedName && store.selectedName !== null) {
    const laneTop = store.names.indexOf(store.selectedName) * getLaneHeight();
    scrollToRange(getElement("timeline-scroller"), laneTop, RULER_HEIGHT + getLaneHeight());
  }
  renderedName = store.selectedName;
  const context = resetCanvas(canvas);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  drawRuler(context);
  lanes.forEach((name, laneIndex) => drawLane(context, name, RULER_HEIGHT + laneIndex * getLaneHeight()));
  context.fillStyle = "white";
  context.fillRect(convertToX(index + 0.5) - 1, 0, 2, canvas.clientHeight);
  context.clearRect(0, 0, LABEL_WIDTH - MARK_RADIUS, canvas.clientHeight);
  store.names.forEach((name, laneIndex) => drawName(context, name, RULER_HEIGHT + laneIndex * getLaneHeight()));
}

function drawRuler(context) {
  const { first, count } = getRange();
  const minStep = Math.max(1, (count * MIN_TICK_SPACING) / plotWidth);
  const step = [1, 2, 5, 10]
    .map((digit) => digit * 10 ** Math.floor(Math.log10(minStep)))
    .find((each) => each >= minStep);
  context.fillStyle = getThemeColor("muted");
  for (let index = Math.ceil(first / step) * step; index < first + count; index += step) {
    const x = convertToX(index + 0.5);
    context.fillRect(x, 2, 1, RULER_HEIGHT - 4);
    if (x + 4 + context.measureText(index).width < canvas.clientWidth) context.fillText(index, x + 4, RULER_HEIGHT / 2);
  }
}

function drawLane(context, name, top) {
  const bottom = top + getLaneHeight() - LANE_GAP;
  const scoreHeight = bottom - top - SUSPECT_HEIGHT - 1;
  context.fillStyle = getThemeColor("stage");
  context.fillRect(LABEL_WIDTH, top, plotWidth, bottom - top);
  context.fillStyle = `${getTargetColor(name)}${name === store.selectedName ? "b0" : "70"}`;
  scores.targets
    .find((target) => target.name === name)
    ?.scores.forEach((score, binIndex) => {
      if (score === null) return;
      const [left, right] = [0, 1].map((end) =>
        Math.round(convertToX(scores.first + (binIndex + end) * scores.bin_size)),
      );
      context.fillRect(left, bottom, right - left, -Math.max(1, score * scoreHeight));
    });
  const [lostColor, suspectColor] = ["lost", "suspect"].map(getThemeColor);
  for (const { first, last, reason } of store.suspects.filter((suspect) => suspect.name === name)) {
    context.fillStyle = reason === "lost" ? lostColor : suspectColor;
    const width = Math.max(MIN_SUSPECT_WIDTH, convertToX(last + 1) - convertToX(first));
    context.fillRect(convertToX(first), top, width, SUSPECT_HEIGHT);
  }
  for (const { frame, kind } of store.marks.filter((mark) => mark.name === name)) {
    drawMark(context, convertToX(frame + 0.5), bottom - scoreHeight / 2, kind);
  }
}

/** Draws a filled diamond for a box, and a hollow one where the target becomes absent or ends. */
function drawMark(context, x, y, kind) {
  context.beginPath();
  for (const [u, v] of [
    [-1, 0],
    [0, -1],
    [1, 0],
    [0, 1],
  ])
    context.lineTo(x + u * MARK_RADIUS, y + v * MARK_RADIUS);
  context.closePath();
  [context.fillStyle, context.strokeStyle] = kind === "box" ? ["white", "black"] : ["black", "white"];
  context.fill();
  context.stroke();
}

function drawName(context, name, top) {
  context.save();
  context.beginPath();
  context.rect(0, top, LABEL_WIDTH - 2 * MARK_RADIUS, getLaneHeight());
  context.clip();
  context.fillStyle = getThemeColor(name === store.selectedName ? "text" : "muted");
  context.fillText(name, 0, top + (getLaneHeight() - LANE_GAP) / 2);
  context.restore();
}
