// Renders everything around the stage and the timeline: the header, the sidebar, the transport and the dialogs.

import { createElement, getElement, scrollToRange } from "./dom.js";
import { seekFrame } from "./player.js";
import { describeTarget, findMark, getTargetColor, sendCommand, store, updateStore } from "./store.js";

const MAX_LISTED_SUSPECTS = 200; // The list is a window around the displayed frame.

const listKeys = new Map();

export function renderPanels() {
  renderHeader();
  renderAlert();
  renderTargets();
  if (store.server.is_picker) return;
  renderTracking();
  renderCalibration();
  renderSuspects();
  renderTransport();
  renderExport();
}

/** Rebuilds a list only if `items` changed, because replacing an element loses its focus and any click in progress. */
function renderList(id, items, createItem) {
  const key = JSON.stringify(items);
  if (listKeys.get(id) !== key) {
    listKeys.set(id, key);
    getElement(id).replaceChildren(...items.map(createItem));
  }
  return [...getElement(id).children];
}

function setText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text; // Keeps the user's text selection.
}

function setValue(id, value) {
  if (document.activeElement !== getElement(id)) getElement(id).value = value;
}

/** Highlights a list item, and scrolls its list, but not a notebook around the page, when it becomes current. */
function setCurrent(item, isCurrent) {
  if (isCurrent && item.getAttribute("aria-current") !== "true") {
    scrollToRange(item.closest("ul"), item.offsetTop, item.offsetHeight);
  }
  item.setAttribute("aria-current", isCurrent);
}

function renderProgress(id, { status, progress }) {
  getElement(id).value = { idle: 0, done: 1 }[status] ?? progress;
}

function renderHeader() {
  const { video, boxes_file: boxesFile, ...server } = store.server;
  document.title = `${video.name} – tftrack`;
  setText("video-name", video.name);
  setText("video-details", `${video.width}×${video.height}, ${Number(video.fps.toFixed(2))} fps`);
  setText("save-status", `${store.marks.length ? "Saved in" : "Edits are saved in"} ${boxesFile}`);
  getElement("undo").disabled = !server.can_undo;
  getElement("redo").disabled = !server.can_redo;
  getElement("open-export").disabled = getElement("confirm-picker").disabled = !store.names.length;
}

function renderAlert() {
  const { is_picker: isPicker, boxes_file: boxesFile, file_error: fileError } = store.server;
  const recovery = isPicker ? "" : ` Your edits are in ${boxesFile}: run tftrack-review again, and open its new URL.`;
  const fileText = fileError && `The boxes file has changed and cannot be read: ${fileError}`;
  const text = store.isConnected
    ? (fileText ?? store.error)
    : `The server has stopped or cannot be reached.${recovery}`;
  getElement("alert").hidden = !text;
  getElement("dismiss-alert").hidden = text !== store.error;
  setText("alert-text", text ?? "");
}

function renderTracking() {
  const { tracking } = store.server;
  const percentage = `${Math.floor(100 * tracking.progress)}%`;
  const texts = {
    idle: store.names.length ? "Ready to track" : "Nothing to track yet",
    running: `Tracking: ${percentage}`,
    canceled: `Canceled at ${percentage}`,
    failed: `Tracking failed: ${tracking.error}`,
    done: "The track is up to date",
  };
  setText("tracking-status", texts[tracking.status]);
  getElement("tracking-status").classList.toggle("error", tracking.status === "failed");
  getElement("track").hidden = tracking.status === "running";
  getElement("track").disabled = !store.names.length || tracking.status === "done";
  getElement("cancel-tracking").hidden = tracking.status !== "running";
  renderProgress("tracking-progress", tracking);
}

function createTargetRow(name) {
  const input = createElement("input", { "aria-label": "Target name", title: "Rename", value: name, maxlength: 100 });
  input.addEventListener("change", async () => {
    await sendCommand("targets/rename", { name, new_name: input.value });
    input.value = name; // A renamed target has a new row.
  });
  const removeButton = createElement("button", { class: "icon", "aria-label": `Delete ${name}`, title: "Delete" }, "×");
  removeButton.addEventListener("click", () => sendCommand("targets/remove", { name }));
  const swatch = createElement("span", { class: "swatch", color: getTargetColor(name) });
  const row = createElement("li", {}, swatch, input, createElement("span", { class: "muted" }), removeButton);
  row.addEventListener("pointerdown", () => updateStore({ selectedName: name }));
  return row;
}

function renderTargets() {
  const { names, selectedName } = store;
  renderList("targets", names, createTargetRow).forEach((row, index) => {
    setCurrent(row, names[index] === selectedName);
    row.querySelector(".muted").textContent = describeTarget(names[index]).label;
  });
  getElement("no-targets").hidden = names.length > 0;
  getElement("targets").hidden = getElement("mark-actions").hidden = !names.length;
  getElement("new-target").disabled = !names.length;
  getElement("new-target").setAttribute("aria-pressed", names.length > 0 && selectedName === null);
  const hasOtherBox = store.marks.some(
    (mark) => mark.name === selectedName && mark.polygon && mark.frame !== store.frame?.index,
  );
  getElement("mark-absent").disabled = getElement("mark-end").disabled = !hasOtherBox;
  getElement("remove-mark").disabled = !findMark(selectedName);
}

function renderCalibration() {
  const { calibration } = store.server;
  getElement("calibration").hidden = !calibration && !store.calibrationDraft;
  if (!store.calibrationDraft) setValue("calibration-length", calibration?.length ?? "");
}

export function showSuspect({ name, first }) {
  updateStore({ selectedName: name });
  seekFrame(first);
}

function createSuspectRow(suspect) {
  const { name, first, last, reason } = suspect;
  const button = createElement(
    "button",
    {},
    createElement("span", { class: "swatch", color: getTargetColor(name) }),
    createElement("span", { class: "name" }, name),
    createElement("span", { class: reason === "lost" ? "reason lost" : "reason" }, reason),
    createElement("span", {}, first === last ? `${first}` : `${first}–${last}`),
  );
  button.addEventListener("click", () => showSuspect(suspect));
  return createElement("li", {}, button);
}

function renderSuspects() {
  const { suspects, requestedIndex: index } = store;
  const precedingCount = suspects.filter(({ first }) => first < index).length;
  const halfWindow = MAX_LISTED_SUSPECTS / 2;
  const start = Math.max(0, Math.floor(precedingCount / halfWindow - 0.5)) * halfWindow;
  const listed = suspects.slice(start, start + MAX_LISTED_SUSPECTS);
  renderList("suspects", listed, createSuspectRow).forEach(({ firstChild: button }, offset) => {
    const { name, first, last } = listed[offset];
    setCurrent(button, name === store.selectedName && first <= index && index <= last);
  });
  setText("suspect-heading", suspects.length ? `Suspect ranges (${suspects.length})` : "Suspect ranges");
  const isDone = store.server.tracking.status === "done";
  setText("no-suspects", isDone ? "None found." : "Frames in which the track may be wrong appear here.");
  getElement("no-suspects").hidden = suspects.length > 0;
  getElement("next-suspect").disabled = !suspects.length;
}

function formatTime(seconds) {
  return new Date(Math.round(1000 * seconds)).toISOString().slice(11, 23).replace(/^00:/, "");
}

function renderTransport() {
  const time = store.frame?.time === undefined ? "" : `, ${formatTime(store.frame.time)}`;
  setText("play", store.isPlaying ? "Pause" : "Play");
  setValue("frame-index", store.requestedIndex);
  setText("position", `of ${store.server.video.frame_count - 1}${time}`);
}

function createExportedFileRow(path, index) {
  return createElement("li", {}, createElement("a", { href: `exports/${index}`, download: "" }, path));
}

function renderExport() {
  const { export: task, export_kinds: kinds, exported_files: files, command } = store.server;
  renderList("export-kind", kinds, ([value, label]) => createElement("option", { value }, label));
  renderList("exported-files", files, createExportedFileRow);
  const texts = {
    idle: "The output is written next to the boxes file.",
    running: `Exporting: ${Math.floor(100 * task.progress)}%`,
    canceled: "Canceled.",
    failed: `Export failed: ${task.error}`,
    done: task.messages.join("\n"),
  };
  setText("export-status", texts[task.status]);
  getElement("export-status").classList.toggle("error", task.status === "failed");
  getElement("start-export").hidden = task.status === "running";
  getElement("cancel-export").hidden = task.status !== "running";
  renderProgress("export-progress", task);
  getElement("download-hint").hidden = !files.length;
  setText("command", command);
}
