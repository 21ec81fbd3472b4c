// Draws the frame, and above it the targets, their handles and the calibration line.

import { createSvgElement, getElement, resetCanvas } from "./dom.js";
import { add, getBounds, getCenter, getDistance, interpolatePolygon, scale, subtract } from "./geometry.js";
import { draft } from "./gestures.js";
import { describeTarget, getDrawingTarget, getTargetColor, store } from "./store.js";
import { convertToStage, getFrameSize, getScale, isZoomed, keepInView } from "./viewport.js";

const CORNER_POSITIONS = [
  [-1, -1],
  [1, -1],
  [1, 1],
  [-1, 1],
];
const SIDE_POSITIONS = [
  [0, -1],
  [1, 0],
  [0, 1],
  [-1, 0],
];
// In stage pixels.
const HANDLE_RADIUS = 5;
const ROTATION_HANDLE_OFFSET = 24;
const MIN_SIZE_FOR_SIDE_HANDLES = 40;
const MIN_PIXELATED_SCALE = 4;

let renderedIndex = null;

export function renderStage() {
  const { frame } = store;
  const selectedPolygon = describeTarget(store.selectedName).polygon;
  if (selectedPolygon && frame.index !== renderedIndex) keepInView(selectedPolygon);
  renderedIndex = frame?.index;
  drawImage(frame?.image);
  const overlay = getElement("overlay");
  overlay.replaceChildren(...(frame?.image ? [...createCalibration(), ...createTargets(), ...createCorners()] : []));
  overlay.classList.toggle("box-tool", store.tool === "box");
  overlay.dataset.frame = frame?.index;
  getElement("stage").classList.toggle("loading", frame?.index !== store.requestedIndex);
  getElement("frame-error").hidden = !frame?.error;
  getElement("frame-error").textContent = frame?.error ? `Frame ${frame.index} cannot be shown: ${frame.error}` : "";
  getElement("zoom-fit").textContent = isZoomed() ? `${Math.round(100 * getScale()[1])}%` : "Fit";
  getElement("hint").textContent = getHint();
  for (const button of document.querySelectorAll("[data-tool]")) {
    button.setAttribute("aria-pressed", button.dataset.tool === store.tool);
  }
}

function getHint() {
  if (store.tool === "calibration") return "Drag along a known distance, then enter its length.";
  const name = getDrawingTarget();
  const purpose = name === null ? "add a target" : `correct “${name}” in this frame`;
  if (store.tool === "corners") return `Click four corners, clockwise from the top left, to ${purpose}.`;
  const hasHandles = describeTarget(store.selectedName).polygon;
  return `Drag a box to ${purpose}${hasHandles ? ", or adjust the selected box" : ""}.`;
}

function drawImage(image) {
  const context = resetCanvas(getElement("image"));
  if (!image) return;
  const origin = convertToStage([0, 0]);
  context.imageSmoothingEnabled = getScale()[1] < MIN_PIXELATED_SCALE;
  context.imageSmoothingQuality = store.isPlaying ? "low" : "high";
  context.drawImage(image, ...origin, ...subtract(convertToStage(getFrameSize()), origin));
}

/** Returns a group per visible target. The selected one is last, so that it receives the pointer first. */
function createTargets() {
  const targets = store.names.map((name) => ({ name, ...describeTarget(name) }));
  const shapes = [...targets.filter(({ name }) => name !== draft.shape?.name), ...(draft.shape ? [draft.shape] : [])];
  const isSelected = ({ name }) => name === store.selectedName;
  return shapes
    .filter(({ polygon }) => polygon)
    .sort((a, b) => isSelected(a) - isSelected(b))
    .map(createTarget);
}

function createTarget({ name, polygon, label = "", isLost }) {
  const corners = polygon.map(convertToStage);
  const group = createSvgElement("g", { color: isLost ? "var(--lost)" : getTargetColor(name) });
  const attributes = { class: isLost ? "shape lost" : "shape", points: corners.join(" ") };
  group.append(createSvgElement("polygon", { ...attributes, "data-part": "body", "data-name": name }));
  if (name === null) return group;
  const isEditable = name === store.selectedName && !store.isPlaying && store.tool !== "calibration";
  group.append(...(isEditable ? createHandles(name, corners) : [createDot(corners[0], 4, "first-corner")]));
  const [[left, top], [right, bottom]] = getBounds(corners);
  const stageHeight = getElement("stage").clientHeight;
  if (right < 0 || top > stageHeight) return group; // The label is clamped to the stage only for a visible target.
  const y = Math.min(bottom + 20, stageHeight - 6);
  group.append(createSvgElement("text", { x: Math.max(4, left), y }, label ? `${name}: ${label}` : name));
  return group;
}

function createDot([cx, cy], radius, className, attributes = {}) {
  return createSvgElement("circle", { cx, cy, r: radius, class: className, ...attributes });
}

function createLine(points) {
  return createSvgElement("polyline", { class: "shape", points: points.join(" "), "pointer-events": "none" });
}

function createHandles(name, corners) {
  const createHandle = (point, part, position = "") => {
    const className = point === corners[0] ? "handle first-corner" : "handle";
    return createDot(point, HANDLE_RADIUS, className, {
      "data-name": name,
      "data-part": part,
      "data-position": position,
    });
  };
  if (store.tool === "corners") return corners.map((corner, index) => createHandle(corner, "corner", index));
  const top = interpolatePolygon(corners, [0, -1]);
  const center = getCenter(corners);
  const rotationPoint = add(
    top,
    scale(subtract(top, center), ROTATION_HANDLE_OFFSET / (getDistance(top, center) || 1)),
  );
  const size = Math.min(getDistance(corners[0], corners[1]), getDistance(corners[1], corners[2]));
  const sidePositions = size < MIN_SIZE_FOR_SIDE_HANDLES ? [] : SIDE_POSITIONS;
  return [
    createLine([top, rotationPoint]),
    createHandle(rotationPoint, "rotation"),
    ...corners.map((corner, index) => createHandle(corner, "resize", CORNER_POSITIONS[index])),
    ...sidePositions.map((position) => createHandle(interpolatePolygon(corners, position), "resize", position)),
  ];
}

function createPolyline(points, color) {
  const dots = points.map((point) => createDot(point, 3, "first-corner"));
  return createSvgElement("g", { color }, createLine(points), ...dots);
}

function createCorners() {
  if (!draft.corners.length || draft.frameIndex !== store.frame.index) return [];
  return [createPolyline(draft.corners.map(convertToStage), getTargetColor(getDrawingTarget()))];
}

function createCalibration() {
  const { calibration } = store.server;
  const points = (store.calibrationDraft ?? calibration?.points)?.map(convertToStage);
  if (!points) return [];
  const group = createPolyline(points, "white");
  const [x, y] = add(getCenter(points), [6, -8]);
  group.append(createSvgElement("text", { x, y }, calibration?.length ?? ""));
  return [group];
}
