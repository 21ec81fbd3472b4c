// DOM helpers. Children are appended as nodes or text, so a name is never parsed as markup.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, attributes, ...children) {
  return fillElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes, ...children) {
  return fillElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Sets attributes and children. The attribute `color` sets the CSS variable `--color`. */
function fillElement(element, { color, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (color) element.style.setProperty("--color", color);
  element.append(...children);
  return element;
}

/** Clears a canvas, matches it to its displayed size, and returns a context that draws in CSS pixels. */
export function resetCanvas(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** Scrolls `container` by the least distance that shows `height` pixels from its content's `top`. */
export function scrollToRange(container, top, height) {
  container.scrollTop = Math.min(top, Math.max(container.scrollTop, top + height - container.clientHeight));
}

/** Returns a pointer event's [x, y] relative to `element`. */
export function getPointerPosition(event, element) {
  const { left, top } = element.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** Returns the zoom factor of a wheel event. A trackpad's pinch arrives as small deltas with `ctrlKey`. */
export function getWheelZoom(event) {
  return Math.exp(-Math.max(-120, Math.min(120, event.deltaY * (event.ctrlKey ? 5 : 1))) / 400);
}
