// What a page is still busy with. Runs before the page's own scripts, in every frame.
// driver.py joins watch.js, deferred.js, names.js, probe.js and act.js in one scope.
//
// A quiet DOM alone can't tell a finished page from one that waits for a debounce timer or a response, and guessing
// would make the probe depend on the machine's speed. So the work that an action sets off is followed until it ends.

const KEY = "__s1a";
const LONGEST_FOLLOWED_TIMER_MS = 400; // debounces are shorter; what hides a notice again is longer
const POINTER_EVENTS = new Set(["click", "mousedown", "mouseup", "pointerdown", "pointerup"]);

const nativeSetTimeout = window.setTimeout.bind(window);
const now = performance.now.bind(performance);
const { stringify } = JSON;

// Frames of the top page's origin share its record.
const activity = (() => {
  try {
    if (window !== top && top[KEY]) return top[KEY].activity;
  } catch {} // another origin
  return {
    action: 0, // how many actions there have been
    cause: null, // while a timer runs: the action that set it off
    changes: 0,
    hasFrames: false,
    loads: new Set(),
    timers: new Set(),
    clickable: new WeakSet(),
    passwords: new WeakSet(),
  };
})();

activity.hasFrames ||= window !== top; // `window.length` misses those in a shadow root

const unfinished = new Set();
addEventListener("pagehide", () => unfinished.forEach((finish) => finish()));

/** Enter work that the latest action caused, and return the function that ends it. Older polling doesn't count. */
function begin(work) {
  if ((activity.cause ?? activity.action) !== activity.action) return () => {};
  const finish = () => {
    unfinished.delete(finish);
    work.delete(finish);
  };
  unfinished.add(finish);
  work.add(finish);
  return finish;
}

function beginAction() {
  activity.action += 1;
  [...activity.loads, ...activity.timers].forEach((finish) => finish());
}

/** A proxy keeps the function's name, length and source, which some pages check. */
function intercept(owner, name, around) {
  owner[name] = new Proxy(owner[name], {
    apply: (native, self, args) => around((...given) => Reflect.apply(native, self, given), args, self),
  });
}

function withCause(callback, before = () => {}) {
  const cause = activity.cause ?? activity.action;
  return function (...args) {
    before();
    activity.cause = cause;
    try {
      return callback.apply(this, args);
    } finally {
      activity.cause = null;
    }
  };
}

const timerEnds = new Map();
function endTimer(id) {
  timerEnds.get(id)?.();
  timerEnds.delete(id);
}

intercept(window, "setTimeout", (call, [callback, delay, ...rest]) => {
  if (typeof callback !== "function") return call(callback, delay, ...rest);
  const id = call(withCause(callback, () => endTimer(id)), delay, ...rest);
  if (!(delay > LONGEST_FOLLOWED_TIMER_MS)) timerEnds.set(id, begin(activity.timers));
  return id;
});
intercept(window, "setInterval", (call, [callback, ...rest]) =>
  call(typeof callback === "function" ? withCause(callback) : callback, ...rest),
);
intercept(window, "clearTimeout", (call, [id]) => {
  endTimer(id);
  return call(id);
});

/** Requests to other origins are mostly analytics, which no one should wait for. */
function isOwn(address) {
  try {
    return new URL(address?.url ?? address, document.baseURI).origin === window.origin;
  } catch {
    return false;
  }
}

intercept(window, "fetch", (call, args) => {
  const response = call(...args);
  if (isOwn(args[0])) {
    const finish = begin(activity.loads);
    const isStream = (reply) => reply.headers.get("content-type")?.includes("event-stream");
    response.then((reply) => isStream(reply) || reply.clone().arrayBuffer()).then(finish, finish);
  }
  return response;
});

const ownRequests = new WeakSet();
intercept(XMLHttpRequest.prototype, "open", (call, args, request) => {
  if (isOwn(args[1])) ownRequests.add(request);
  return call(...args);
});
intercept(XMLHttpRequest.prototype, "send", (call, args, request) => {
  if (ownRequests.has(request)) request.addEventListener("loadend", begin(activity.loads), { once: true });
  return call(...args);
});

addEventListener("load", begin(activity.loads), { once: true });
addEventListener("beforeunload", () => begin(activity.loads));

// Many widgets are plain elements whose only mark is a listener.
intercept(EventTarget.prototype, "addEventListener", (call, args, target) => {
  if (POINTER_EVENTS.has(args[0]) && target instanceof Element) activity.clickable.add(target);
  return call(...args);
});

const observer = new MutationObserver((records) => {
  activity.changes += 1;
  for (const record of records) {
    // "Show password" turns the field into a text field.
    if (record.attributeName === "type" && record.oldValue === "password") activity.passwords.add(record.target);
  }
});

function observe(root) {
  observer.observe(root, { subtree: true, childList: true, characterData: true, attributeOldValue: true });
}

observe(document);
intercept(Element.prototype, "attachShadow", (call, args) => {
  const root = call(...args);
  observe(root);
  return root;
});

/** Whether something is still sliding or fading in. A spinner never ends, and a change of colour hides nothing. */
function isAnimating() {
  return document
    .getAnimations()
    .some(
      (animation) =>
        animation.playState === "running" &&
        Number.isFinite(animation.effect?.getComputedTiming().endTime) &&
        !/color|shadow/.test(animation.transitionProperty ?? ""),
    );
}
