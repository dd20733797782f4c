// Whether an action has left the page anything to do later. If it hasn't, the window of quiet would show nothing new.
//
// A page changes later only through a callback. watch.js follows the usual ones to their end. This file only notices
// the others, and any doubt costs the whole window. Requests are noticed in driver.py, since no script sees them all.

// Interfaces whose methods answer in a later task.
const DEFERRING_INTERFACES = `MessagePort BroadcastChannel Worker ServiceWorker ServiceWorkerContainer WebSocket
  RTCDataChannel RTCPeerConnection IDBFactory IDBDatabase IDBObjectStore CacheStorage Cache CookieStore StorageManager
  LockManager FileSystemDirectoryHandle FileSystemFileHandle FileReader Blob Response ReadableStream
  ReadableStreamDefaultReader WritableStreamDefaultWriter SubtleCrypto Scheduler Clipboard Geolocation Permissions
  CredentialsContainer MediaDevices HTMLMediaElement BaseAudioContext OfflineAudioContext FontFace Navigation`;
const SCROLLING = "scroll scrollTo scrollBy";
const DEFERRING_METHODS = [
  // Not `postMessage`: a wrapper would become the `source` of a frame's message. Its event is noticed instead.
  [window, `createImageBitmap open ${SCROLLING}`],
  [window.WebAssembly, "compile instantiate"],
  [AbortSignal, "timeout"],
  [History.prototype, "back forward go"],
  [Document.prototype, "startViewTransition exitFullscreen"],
  [Element.prototype, `requestFullscreen scrollIntoView ${SCROLLING}`],
  [HTMLFormElement.prototype, "submit"],
  [HTMLImageElement.prototype, "decode"],
  [HTMLCanvasElement.prototype, "toBlob"],
  [OffscreenCanvas.prototype, "convertToBlob"],
];
const DEFERRING_EVENTS = "submit scroll hashchange popstate message";

const NativeIntersectionObserver = IntersectionObserver;
const words = (text) => text.split(/\s+/);

// The latest action, for as long as it isn't known to have deferred anything.
let immediateAction = null;
const noteDeferred = () => void (immediateAction = null);

function noteCalls(owner, names) {
  for (const name of names) {
    if (name === "constructor" || typeof Object.getOwnPropertyDescriptor(owner ?? {}, name)?.value !== "function") continue;
    intercept(owner, name, (call, args) => {
      noteDeferred();
      return call(...args);
    });
  }
}

for (const name of words(DEFERRING_INTERFACES)) {
  const methods = window[name]?.prototype; // some exist only on secure pages
  if (methods) noteCalls(methods, Object.getOwnPropertyNames(methods));
}
for (const [owner, names] of DEFERRING_METHODS) noteCalls(owner, words(names));
for (const name of words(DEFERRING_EVENTS)) addEventListener(name, noteDeferred, { capture: true, passive: true });
window.Worker = Worker.prototype.constructor = new Proxy(Worker, {
  construct(...args) {
    noteDeferred();
    return Reflect.construct(...args);
  },
});

// When each waiting callback is due, whoever set it up: a loop from long ago may be what draws the action's result.
const dueTimes = new Map();

/** `dueAt` gets the delay. A repeating callback, or one given as text, stays until it is cancelled. */
function noteCallbacks(kind, request, cancel, dueAt, repeats = false) {
  if (!window[request]) return;
  intercept(window, request, (call, [callback, ...rest]) => {
    function noted(...args) {
      noteDeferred();
      if (!repeats) dueTimes.delete(kind + id);
      return callback.apply(this, args);
    }
    const id = call(typeof callback === "function" ? noted : callback, ...rest);
    dueTimes.set(kind + id, dueAt(rest[0]));
    return id;
  });
  intercept(window, cancel, (call, [id]) => {
    dueTimes.delete(kind + id);
    return call(id);
  });
}

noteCallbacks("timer", "setTimeout", "clearTimeout", (delay) => now() + (Number(delay) || 0));
noteCallbacks("timer", "setInterval", "clearInterval", () => 0, true);
noteCallbacks("frame", "requestAnimationFrame", "cancelAnimationFrame", () => 0);
noteCallbacks("idle", "requestIdleCallback", "cancelIdleCallback", () => 0);

/** Whether the latest action is over, and no callback is due within `ms`. Another window's work can't be seen. */
function hasNothingDeferred(ms) {
  const horizon = now() + ms;
  return (
    immediateAction === activity.action &&
    !(activity.loads.size || activity.timers.size || activity.hasFrames || window.length || window.opener) &&
    ![...dueTimes.values()].some((due) => due <= horizon) &&
    !document.getAnimations().some((animation) => animation.playState === "running")
  );
}

/** Resolves once the next frame is drawn and the page's observers have heard of it, or after `capMs` with false. */
function nextFrame(capMs) {
  return new Promise((resolve) => {
    const observer = new NativeIntersectionObserver(() => {
      observer.disconnect();
      nativeSetTimeout(resolve, 0, true);
    });
    observer.observe(document.documentElement);
    nativeSetTimeout(resolve, capMs, false);
  });
}
