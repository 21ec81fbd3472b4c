// The page's state, and the commands that change it. The server owns the marks; the page shows its latest copy.

import { ConnectionError, getJson, postJson } from "./api.js";

export const store = {
  server: null, // The latest response of `GET state`.
  marks: [], // {name, frame, kind, polygon}, in frame order.
  names: [],
  suspects: [], // {name, first, last, reason}, in frame order.
  frame: null, // {index, time, jpeg, image, poses} or {index, error}. Replaced as a whole, so poses match the image.
  requestedIndex: 0, // Differs from `frame.index` while a frame loads.
  isPlaying: false,
  selectedName: null, // If null, the next shape starts a target.
  tool: "box",
  calibrationDraft: null, // A line that has no length yet.
  error: null,
  isConnected: true,
};

const listeners = [];
let isRenderScheduled = false;
let requestQueue = Promise.resolve();

export function subscribe(listener) {
  listeners.push(listener);
}

/** Applies `changes`, and calls the listeners once after the current task's changes. */
export function updateStore(changes = {}) {
  Object.assign(store, changes);
  if (isRenderScheduled || !store.server) return;
  isRenderScheduled = true;
  queueMicrotask(() => {
    isRenderScheduled = false;
    listeners.forEach((listener) => listener());
  });
}

export function reportError(error) {
  updateStore(error instanceof ConnectionError ? { isConnected: false } : { error: error.message });
}

/** Runs state requests in order, so that an older response never replaces a newer one. Resolves to success. */
function enqueueRequest(sendRequest) {
  requestQueue = requestQueue
    .then(sendRequest)
    .then(applyState)
    .then(
      () => true,
      (error) => {
        reportError(error);
        return false;
      },
    );
  return requestQueue;
}

function applyState(server) {
  const { marks = store.marks, names = store.names } = server; // Omitted if the page has their revision.
  // A renamed target keeps its index, and stays selected.
  const renamedName = names.length === store.names.length ? names[store.names.indexOf(store.selectedName)] : null;
  const selectedName = names.includes(store.selectedName) ? store.selectedName : (renamedName ?? null);
  updateStore({ server, marks, names, selectedName, isConnected: true });
}

export function refreshState() {
  return enqueueRequest(() => getJson("state", { revision: store.server?.revision ?? -1 }));
}

export function sendCommand(path, body) {
  updateStore({ error: null });
  return enqueueRequest(() => postJson(path, body));
}

/** Marks a target, or a new one if `name` is null, and selects it. */
export async function setMark(name, frame, kind, polygon = null) {
  if (await sendCommand("marks", { name, frame, kind, polygon })) {
    updateStore({ selectedName: name ?? store.names.at(-1) });
  }
}

export function findMark(name) {
  return store.marks.findLast((mark) => mark.name === name && mark.frame === store.frame?.index);
}

/** Returns a target's {polygon, label, isLost} in the displayed frame. A mark takes precedence over the track. */
export function describeTarget(name) {
  const mark = findMark(name);
  if (mark) return { polygon: mark.polygon, label: { box: "marked", absent: "absent", end: "ended" }[mark.kind] };
  const pose = store.frame?.poses?.find((each) => each.name === name);
  if (!pose) return { polygon: null, label: "" };
  return { polygon: pose.polygon, label: pose.lost ? "lost" : pose.score.toFixed(2), isLost: pose.lost };
}

/** Returns the target that a drawn shape corrects, or null if it starts one, as it does in a target's first frame. */
export function getDrawingTarget() {
  const firstBox = store.marks.find((mark) => mark.name === store.selectedName && mark.polygon);
  return firstBox?.frame === store.frame?.index ? null : store.selectedName;
}

export function getTargetColor(name) {
  const { colors } = store.server;
  return colors[(name === null ? store.names.length : store.names.indexOf(name)) % colors.length];
}
