// Turns pointer input on the stage into marks. Shapes are edited in stage pixels, which are square.

import { getElement, getPointerPosition, getWheelZoom } from "./dom.js";
import { add, clamp, createRectangle, getDistance, resizePolygon, rotatePolygon, subtract } from "./geometry.js";
import { seekFrame } from "./player.js";
import { describeTarget, getDrawingTarget, sendCommand, setMark, store, updateStore } from "./store.js";
import { convertToFrame, convertToStage, getFrameSize, panView, zoomView } from "./viewport.js";

const MIN_DRAG_DISTANCE = 4; // Stage pixels. A shorter drag is a click.

/** Unsaved input in frame pixels: a {name, polygon} that is being dragged or saved, and the corners clicked so far. */
export const draft = { shape: null, corners: [], frameIndex: null };

const overlay = getElement("overlay");
let drag = null; // {start, last, hasMoved, onMove(point), onEnd()}

export const isDragging = () => drag !== null;

export function discardDraft() {
  drag = null;
  Object.assign(draft, { shape: null, corners: [] });
  updateStore({ calibrationDraft: null });
}

export function selectTool(tool) {
  discardDraft();
  updateStore({ tool });
}

export function initGestures() {
  overlay.addEventListener("contextmenu", (event) => event.preventDefault());
  overlay.addEventListener("pointerdown", (event) => {
    const start = getPointerPosition(event, overlay);
    const handlers = event.button === 0 ? startEdit(event, start) : startPan();
    drag = handlers && { start, last: start, hasMoved: false, ...handlers };
    overlay.setPointerCapture(event.pointerId);
  });
  overlay.addEventListener("pointermove", (event) => {
    if (!drag) return;
    const point = getPointerPosition(event, overlay);
    drag.hasMoved ||= getDistance(point, drag.start) >= MIN_DRAG_DISTANCE;
    if (!drag.hasMoved) return;
    drag.onMove(point);
    drag.last = point;
    updateStore();
  });
  overlay.addEventListener("pointerup", () => {
    if (drag?.hasMoved) drag.onEnd?.();
    drag = null;
  });
  overlay.addEventListener("pointercancel", discardDraft);
  const zoomAtPointer = (event) => {
    event.preventDefault();
    if (!drag) zoomView(getWheelZoom(event), getPointerPosition(event, overlay));
  };
  overlay.addEventListener("wheel", zoomAtPointer, { passive: false });
}

function startPan() {
  return { onMove: (point) => panView(subtract(point, drag.last)) };
}

function startEdit(event, start) {
  if (!store.frame?.image) return null;
  seekFrame(store.frame.index); // An edit applies to the displayed frame, even while another one loads.
  if (draft.frameIndex !== store.frame.index) Object.assign(draft, { corners: [], frameIndex: store.frame.index });
  if (store.tool === "calibration") return startCalibration(start);
  const { part, name, position } = event.shiftKey ? {} : event.target.dataset;
  if (store.tool === "corners" && (part !== "corner" || draft.corners.length)) return addCorner(start);
  if (!part) return startRectangle(start);
  updateStore({ selectedName: name });
  const polygon = describeTarget(name).polygon.map(convertToStage);
  const transforms = {
    body: (offset) => polygon.map((corner) => add(corner, offset)),
    corner: (offset) => polygon.with(Number(position), add(polygon[position], offset)),
    resize: (offset) => resizePolygon(polygon, position.split(",").map(Number), offset),
    rotation: (offset) => rotatePolygon(polygon, start, add(start, offset)),
  };
  return dragShape(name, (point) => transforms[part](subtract(point, start)).map(convertToFrame));
}

function startRectangle(start) {
  const clipToFrame = (point) => convertToFrame(point).map((value, axis) => clamp(value, 0, getFrameSize()[axis]));
  return dragShape(getDrawingTarget(), (point) => createRectangle(clipToFrame(start), clipToFrame(point)));
}

function dragShape(name, getPolygon) {
  const index = store.names.indexOf(name); // The click that starts a drag may also commit a new name.
  const onMove = (point) => (draft.shape = { name: store.names[index] ?? null, polygon: getPolygon(point) });
  return { onMove, onEnd: saveShape };
}

async function saveShape() {
  const { shape } = draft;
  await setMark(shape.name, draft.frameIndex, "box", shape.polygon);
  if (draft.shape === shape) draft.shape = null;
  updateStore();
}

function addCorner(point) {
  draft.corners.push(convertToFrame(point));
  if (draft.corners.length === 4) {
    Object.assign(draft, { shape: { name: getDrawingTarget(), polygon: draft.corners }, corners: [] });
    saveShape();
  }
  return null;
}

function startCalibration(start) {
  const onEnd = () => {
    const input = getElement("calibration-length");
    if (store.server.calibration) saveCalibration(store.server.calibration.length);
    input.focus();
    input.select();
  };
  return { onMove: (point) => (store.calibrationDraft = [start, point].map(convertToFrame)), onEnd };
}

export async function saveCalibration(length) {
  const points = store.calibrationDraft ?? store.server.calibration.points;
  if (await sendCommand("calibration", { points, length })) updateStore({ calibrationDraft: null, tool: "box" });
}
