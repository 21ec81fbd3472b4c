// Points are [x, y]. A polygon is four points, clockwise on screen from the target's top left corner.

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
export const add = (a, b) => [a[0] + b[0], a[1] + b[1]];
export const subtract = (a, b) => [a[0] - b[0], a[1] - b[1]];
export const scale = (point, factor) => [point[0] * factor, point[1] * factor];
export const getDistance = (a, b) => Math.hypot(...subtract(a, b));
export const getCenter = (points) => scale(points.reduce(add), 1 / points.length);

const cross = (a, b) => a[0] * b[1] - a[1] * b[0];
const MIN_RESIZE_FACTOR = 0.02; // A smaller or negative factor would collapse or mirror the polygon.

/** Returns the top left and bottom right corners of the points' bounding box. */
export function getBounds(points) {
  return [Math.min, Math.max].map((reduce) => [0, 1].map((axis) => reduce(...points.map((point) => point[axis]))));
}

export function createRectangle(a, b) {
  const [[left, top], [right, bottom]] = getBounds([a, b]);
  return [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ];
}

/** Returns the point at [u, v] in the polygon's own axes, where the corners are at ±1. */
export function interpolatePolygon([a, b, c, d], [u, v]) {
  const interpolate = (from, to, position) => add(from, scale(subtract(to, from), (position + 1) / 2));
  return interpolate(interpolate(a, b, u), interpolate(d, c, u), v);
}

/** Stretches a polygon along its own axes: the handle at [u, v] moves by `offset`, and the opposite one stays. */
export function resizePolygon(polygon, [u, v], offset) {
  const getPoint = (...position) => interpolatePolygon(polygon, position);
  const xAxis = subtract(getPoint(1, 0), getPoint(-1, 0));
  const yAxis = subtract(getPoint(0, 1), getPoint(0, -1));
  const decompose = (vector) => scale([cross(vector, yAxis), cross(xAxis, vector)], 1 / cross(xAxis, yAxis));
  const anchor = getPoint(-u, -v);
  const factors = decompose(offset).map((change, axis) => Math.max(MIN_RESIZE_FACTOR, 1 + change * [u, v][axis]));
  return polygon.map((point) => {
    const [x, y] = decompose(subtract(point, anchor));
    return add(anchor, add(scale(xAxis, x * factors[0]), scale(yAxis, y * factors[1])));
  });
}

/** Rotates a polygon about its center by the angle between the points `from` and `to`. */
export function rotatePolygon(polygon, from, to) {
  const center = getCenter(polygon);
  const getAngle = (point) => Math.atan2(point[1] - center[1], point[0] - center[0]);
  const angle = getAngle(to) - getAngle(from);
  const [cosine, sine] = [Math.cos(angle), Math.sin(angle)];
  return polygon.map((point) => {
    const [x, y] = subtract(point, center);
    return add(center, [x * cosine - y * sine, x * sine + y * cosine]);
  });
}
