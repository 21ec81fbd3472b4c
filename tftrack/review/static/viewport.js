// The zoom and pan that map frame pixels to the stage's CSS pixels.

import { getElement } from "./dom.js";
import { add, clamp, getBounds, getCenter, scale, subtract } from "./geometry.js";
import { store, updateStore } from "./store.js";

const FIT_MARGIN = 12; // CSS pixels.
const MAX_SCALE = 64; // CSS pixels per frame pixel.
const TARGET_VIEW_FRACTION = 0.4;

let zoom = 1; // Relative to the scale that fits the frame.
let center = null; // The frame point at the stage's center.

const getStageSize = () => [getElement("stage").clientWidth, getElement("stage").clientHeight];
export const getFrameSize = () => [store.server.video.width, store.server.video.height];
export const isZoomed = () => zoom > 1;

/** Returns the CSS pixels per frame pixel along x and y, which differ if pixels are not square. */
export function getScale() {
  const { width, height, pixel_aspect_ratio: aspectRatio } = store.server.video;
  const [stageWidth, stageHeight] = getStageSize().map((side) => Math.max(1, side - 2 * FIT_MARGIN));
  return scale([aspectRatio, 1], zoom * Math.min(stageWidth / (width * aspectRatio), stageHeight / height));
}

const getViewCenter = () => (isZoomed() && center) || scale(getFrameSize(), 0.5);

export function convertToStage(point) {
  const offset = subtract(point, getViewCenter());
  return add(
    scale(getStageSize(), 0.5),
    getScale().map((factor, axis) => offset[axis] * factor),
  );
}

export function convertToFrame(point) {
  const offset = subtract(point, scale(getStageSize(), 0.5));
  return add(
    getViewCenter(),
    getScale().map((factor, axis) => offset[axis] / factor),
  );
}

function setCenter(point) {
  center = getFrameSize().map((side, axis) => clamp(point[axis], 0, side));
}

/** Multiplies the zoom by `factor`, and keeps the frame point at the stage point `anchor` fixed. */
export function zoomView(factor, anchor = scale(getStageSize(), 0.5)) {
  const anchorInFrame = convertToFrame(anchor);
  center = getViewCenter();
  zoom = Math.max(1, zoom * Math.min(factor, MAX_SCALE / getScale()[1]));
  setCenter(add(center, subtract(anchorInFrame, convertToFrame(anchor))));
  updateStore();
}

export function panView(offset) {
  setCenter(convertToFrame(subtract(scale(getStageSize(), 0.5), offset)));
  updateStore();
}

export function zoomToPolygon(polygon) {
  const [low, high] = getBounds(polygon.map(convertToStage));
  zoomView(TARGET_VIEW_FRACTION * Math.min(...getStageSize().map((side, axis) => side / (high[axis] - low[axis]))));
  setCenter(getCenter(polygon));
}

/** Centers a polygon whose center has left the stage. */
export function keepInView(polygon) {
  const position = convertToStage(getCenter(polygon));
  if (getStageSize().some((side, axis) => position[axis] < 0 || position[axis] > side)) setCenter(getCenter(polygon));
}
