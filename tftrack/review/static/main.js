// Connects the controls and keys to commands, and polls the server.

import { getJson } from "./api.js";
import { getElement } from "./dom.js";
import { discardDraft, initGestures, isDragging, saveCalibration, selectTool } from "./gestures.js";
import { renderPanels, showSuspect } from "./panels.js";
import { refreshFrame, seekFrame, togglePlayback } from "./player.js";
import { renderStage } from "./stage.js";
import {
  describeTarget,
  refreshState,
  reportError,
  sendCommand,
  setMark,
  store,
  subscribe,
  updateStore,
} from "./store.js";
import { initTimeline, refreshTimeline, renderTimeline } from "./timeline.js";
import { zoomToPolygon, zoomView } from "./viewport.js";

// In milliseconds.
const BUSY_POLL_INTERVAL = 250;
const IDLE_POLL_INTERVAL = 2000;
const ZOOM_STEP = 1.5;
const LARGE_STEP = 10; // Frames.

let pollTimer = null;
let trackVersion = null;
let isClosed = false;

const clickButton = (id) => () => getElement(id).click(); // Does nothing if the button is disabled.
const stepFrames = (count) => seekFrame(store.requestedIndex + count);
const markSelected = (kind) => setMark(store.selectedName, store.frame.index, kind);

/** Returns the first item after the requested frame, or the last one before it. The search wraps around. */
function findAdjacent(items, getIndex, isBackward) {
  if (isBackward) return items.findLast((item) => getIndex(item) < store.requestedIndex) ?? items.at(-1);
  return items.find((item) => getIndex(item) > store.requestedIndex) ?? items[0];
}

function showAdjacentSuspect(isBackward) {
  const { suspects, selectedName, requestedIndex } = store;
  // Several ranges can start in one frame.
  const isCurrent = ({ name, first }) => name === selectedName && first === requestedIndex;
  const index = isBackward ? suspects.findIndex(isCurrent) : suspects.findLastIndex(isCurrent);
  const neighbor = index < 0 ? null : suspects[index + (isBackward ? -1 : 1)];
  const suspect = neighbor ?? findAdjacent(suspects, ({ first }) => first, isBackward);
  if (suspect) showSuspect(suspect);
}

function showAdjacentMark(isBackward) {
  const mark = findAdjacent(store.marks, ({ frame }) => frame, isBackward);
  if (!mark) return;
  updateStore({ selectedName: mark.name });
  seekFrame(mark.frame);
}

function zoomToSelected() {
  const { polygon } = describeTarget(store.selectedName);
  if (polygon) zoomToPolygon(polygon);
}

async function closePicker(isConfirmed) {
  if (!(await sendCommand("close", { is_confirmed: isConfirmed }))) return;
  isClosed = true;
  clearTimeout(pollTimer?.id);
  const outcome = isConfirmed ? "Tracking continues in the terminal." : "Canceled.";
  getElement("closed-text").textContent = `${outcome} You can close this tab.`;
  getElement("closed-dialog").showModal();
}

const CLICK_ACTIONS = {
  undo: () => sendCommand("undo"),
  redo: () => sendCommand("redo"),
  "open-help": () => getElement("help-dialog").showModal(),
  "open-export": () => getElement("export-dialog").showModal(),
  "confirm-picker": () => closePicker(true),
  "cancel-picker": () => closePicker(false),
  "zoom-in": () => zoomView(ZOOM_STEP),
  "zoom-out": () => zoomView(1 / ZOOM_STEP),
  "zoom-fit": () => zoomView(0),
  "dismiss-alert": () => updateStore({ error: null }),
  track: () => sendCommand("tracking/start"),
  "cancel-tracking": () => sendCommand("tracking/cancel"),
  "new-target": () => updateStore({ selectedName: null }),
  "mark-absent": () => markSelected("absent"),
  "mark-end": () => markSelected("end"),
  "remove-mark": () => sendCommand("marks/remove", { name: store.selectedName, frame: store.frame.index }),
  "remove-calibration": () => sendCommand("calibration/remove").then(discardDraft),
  "next-suspect": () => showAdjacentSuspect(false),
  "step-backward": () => stepFrames(-1),
  "step-forward": () => stepFrames(1),
  play: togglePlayback,
  "start-export": () => sendCommand("export/start", { kind: getElement("export-kind").value }),
  "cancel-export": () => sendCommand("export/cancel"),
};

// Each action receives whether Shift is down.
const COMMON_KEY_ACTIONS = {
  "ctrl+z": (isShifted) => clickButton(isShifted ? "redo" : "undo")(),
  "ctrl+y": clickButton("redo"),
  b: () => selectTool("box"),
  c: () => selectTool("corners"),
  n: clickButton("new-target"),
  z: zoomToSelected,
  "+": clickButton("zoom-in"),
  "=": clickButton("zoom-in"),
  "-": clickButton("zoom-out"),
  0: clickButton("zoom-fit"),
  "?": clickButton("open-help"),
  delete: clickButton("remove-mark"),
  backspace: clickButton("remove-mark"),
  escape: discardDraft,
};
for (let digit = 1; digit <= 9; digit++) {
  COMMON_KEY_ACTIONS[digit] = () => updateStore({ selectedName: store.names[digit - 1] ?? store.selectedName });
}
const PICKER_KEY_ACTIONS = { ...COMMON_KEY_ACTIONS, enter: clickButton("confirm-picker") };
const REVIEW_KEY_ACTIONS = {
  ...COMMON_KEY_ACTIONS,
  " ": togglePlayback,
  arrowleft: (isShifted) => stepFrames(isShifted ? -LARGE_STEP : -1),
  arrowright: (isShifted) => stepFrames(isShifted ? LARGE_STEP : 1),
  home: () => seekFrame(0),
  end: () => seekFrame(Infinity),
  s: showAdjacentSuspect,
  m: showAdjacentMark,
  l: () => selectTool("calibration"),
  a: clickButton("mark-absent"),
  e: clickButton("mark-end"),
  t: () => clickButton(store.server.tracking.status === "running" ? "cancel-tracking" : "track")(),
};

function handleKey(event) {
  if (isClosed || event.altKey || document.querySelector("dialog[open]")) return;
  if (isDragging() && event.key !== "Escape") return;
  if (event.target.matches("input, select")) {
    if (event.key === "Enter") event.target.blur();
    return;
  }
  if (event.target.matches("button") && [" ", "Enter"].includes(event.key)) return;
  const key = (event.ctrlKey || event.metaKey ? "ctrl+" : "") + event.key.toLowerCase();
  const action = (store.server.is_picker ? PICKER_KEY_ACTIONS : REVIEW_KEY_ACTIONS)[key];
  if (!action) return;
  event.preventDefault();
  action(event.shiftKey);
}

function initControls() {
  for (const [id, action] of Object.entries(CLICK_ACTIONS)) getElement(id).addEventListener("click", action);
  for (const button of document.querySelectorAll("[data-tool]")) {
    button.addEventListener("click", () => selectTool(button.dataset.tool));
  }
  getElement("frame-index").addEventListener("change", ({ target }) => seekFrame(Number(target.value)));
  getElement("calibration-length").addEventListener("change", ({ target }) => saveCalibration(target.value));
  getElement("speed").addEventListener("change", ({ target }) => target.blur());
  // A clicked button would keep the focus, and with it Space and Enter. `detail` is 0 for a keyboard's click.
  document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur(), true);
  document.addEventListener("keydown", handleKey);
}

function schedulePoll() {
  if (isClosed) return;
  const isBusy = [store.server.tracking, store.server.export].some((task) => task?.status === "running");
  const interval = isBusy && store.isConnected ? BUSY_POLL_INTERVAL : IDLE_POLL_INTERVAL;
  if (pollTimer?.interval === interval) return;
  clearTimeout(pollTimer?.id);
  const poll = async () => {
    await refreshState();
    pollTimer = null;
    schedulePoll();
  };
  pollTimer = { interval, id: setTimeout(poll, interval) };
}

function refreshTrackIfChanged() {
  const version = `${store.server.revision} ${store.server.track_version} ${store.server.video.frame_count}`;
  if (version === trackVersion) return;
  trackVersion = version;
  refreshFrame();
  refreshTimeline();
}

async function startPage() {
  if (!(await refreshState())) {
    Object.assign(getElement("frame-error"), {
      hidden: false,
      textContent: store.error ?? "The server does not answer.",
    });
    return;
  }
  const { is_picker: isPicker, first_index: firstIndex } = store.server;
  document.body.classList.toggle("picker", isPicker);
  updateStore({ requestedIndex: firstIndex, selectedName: store.names[0] ?? null });
  initControls();
  initGestures();
  initTimeline();
  await refreshFrame();
  [renderPanels, renderStage, schedulePoll, ...(isPicker ? [] : [renderTimeline, refreshTrackIfChanged])].forEach(
    subscribe,
  );
  new ResizeObserver(() => updateStore()).observe(getElement("stage"));
  // Counting reads the whole file, so it follows the first frame. Until then, the count is the header's.
  if (!isPicker) await getJson("frame_count").then(refreshState, reportError);
}

startPage();
