// Loads frames by index, each with its poses. The server decodes them, so they are the frames that the tracker sees.

import { ConnectionError, coalesceCalls, getJson } from "./api.js";
import { getElement } from "./dom.js";
import { clamp } from "./geometry.js";
import { reportError, store, updateStore } from "./store.js";

const BATCH_SIZE = 8; // Frames per request while playing or stepping backward.
const MAX_CACHED_FRAMES = 2 * BATCH_SIZE;
const PLAYBACK_FPS = 30; // Faster playback skips frames.
const PLAYBACK_MAX_SIDE = 1280; // Pixels. A paused frame has its full size.
const MAX_FRAME_DURATION = 2000; // Milliseconds. Shortens the gaps of a time-lapse.

const frameCache = new Map();
let playback = null; // Identifies the running `playFrames` loop.

const getLastIndex = () => store.server.video.frame_count - 1;

const fetchFrames = (parameters) => getJson("frames", parameters);

/** Decodes to a bitmap. Unlike an `Image`, it can be freed, and stays out of the browser's caches. */
function decodeJpeg(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let offset = 0; offset < text.length; offset++) bytes[offset] = text.charCodeAt(offset);
  return createImageBitmap(new Blob([bytes], { type: "image/jpeg" }));
}

function showFrame(frame) {
  if (store.frame?.image !== frame.image) store.frame?.image?.close();
  updateStore({ frame });
}

async function loadFrame(index) {
  if (!frameCache.has(index)) {
    // Each seek decodes from a key frame, so a step backward also loads the preceding frames.
    const isBackwardStep = index < store.frame?.index && index >= store.frame.index - BATCH_SIZE;
    const first = isBackwardStep ? Math.max(0, index + 1 - BATCH_SIZE) : index;
    for (const frame of await fetchFrames({ first, count: index + 1 - first })) frameCache.set(frame.index, frame);
  }
  const frame = frameCache.get(index) ?? (await fetchFrames({ first: index }))[0];
  for (const oldIndex of [...frameCache.keys()].slice(0, -MAX_CACHED_FRAMES)) frameCache.delete(oldIndex);
  return frame;
}

/** Shows the requested frame with its current poses. */
export const refreshFrame = coalesceCalls(async () => {
  if (store.isPlaying) return;
  const index = store.requestedIndex;
  try {
    const frame = await loadFrame(index);
    const [poses] = store.server.is_picker ? [] : await getJson("poses", { first: index });
    if (store.isPlaying) return;
    const image = frame.jpeg === store.frame?.jpeg ? store.frame.image : await decodeJpeg(frame.jpeg);
    showFrame({ ...frame, image, poses });
  } catch (error) {
    if (error instanceof ConnectionError) reportError(error);
    else if (!store.isPlaying) showFrame({ index, error: error.message });
  }
});

export function seekFrame(index) {
  playback = null;
  updateStore({ isPlaying: false, requestedIndex: clamp(Math.round(index), 0, getLastIndex()) });
  refreshFrame();
}

export function pausePlayback() {
  if (store.isPlaying) seekFrame(store.requestedIndex);
}

export async function togglePlayback() {
  if (store.isPlaying) return pausePlayback();
  const identity = (playback = {});
  updateStore({ isPlaying: true });
  try {
    await playFrames(store.requestedIndex < getLastIndex() ? store.requestedIndex + 1 : 0, identity);
  } catch (error) {
    reportError(error);
  }
  if (playback === identity) pausePlayback();
}

async function fetchBatch(first) {
  if (first > getLastIndex()) return [];
  const stride = Math.max(1, Math.round((getElement("speed").value * store.server.video.fps) / PLAYBACK_FPS));
  const range = { first, count: BATCH_SIZE, stride };
  const frames = await fetchFrames({ ...range, max_side: PLAYBACK_MAX_SIDE });
  const poses = await getJson("poses", range);
  return frames.map((frame, offset) => ({ ...frame, poses: poses[offset], nextIndex: frame.index + stride }));
}

/** Shows frames at their own times, and slows down instead of dropping frames if the server falls behind. */
async function playFrames(first, identity) {
  let batch = await fetchBatch(first);
  let previousTime = batch[0]?.time;
  let deadline = 0;
  while (batch.length) {
    const nextBatch = fetchBatch(batch.at(-1).nextIndex);
    nextBatch.catch(() => {}); // It is awaited below, unless playback stops first.
    for (const frame of batch) {
      const duration = (1000 * (frame.time - previousTime)) / getElement("speed").value;
      deadline = Math.max(performance.now(), deadline + Math.min(duration, MAX_FRAME_DURATION));
      const image = await decodeJpeg(frame.jpeg);
      await new Promise((resolve) => setTimeout(resolve, deadline - performance.now()));
      if (playback !== identity) return image.close();
      previousTime = frame.time;
      showFrame({ ...frame, image });
      updateStore({ requestedIndex: frame.index });
    }
    batch = await nextBatch;
  }
}
