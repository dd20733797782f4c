// Finding a control again, acting on it, and waiting until the page has settled.

const TICK_MS = 10;
const LONGEST_TICK_MS = 30; // on a starved machine the caps stretch, so that it waits longer and sees no less
const LOAD_CAP_MS = 3000;
const OPTIONS_CAP_MS = 900;
const QUIET_MS = 60;
const QUIET_CAP_MS = 500;
const ACTION_CAP_MS = 2000;
const SCROLL_SHARE = 0.8;
const PICKED_TYPES = /^(date|time|datetime-local|month|week|color|range)$/; // these take no keystrokes as text

// The probe that Python got last. A control's stamp is its place in `found`; the page's DOM is never marked.
let delivered = { report: null, found: [] };
let beforeEarlyProbe = null;

async function tick() {
  const start = now();
  await new Promise((resolve) => nativeSetTimeout(resolve, TICK_MS));
  return Math.min(now() - start, LONGEST_TICK_MS);
}

const showsOptions = () => new Survey().candidates.some(({ role }) => role === "option");

/** Loads, then suggestions if they are due, then quiet. Returns how long that took. */
async function comeToRest(suggestions) {
  const left = { load: LOAD_CAP_MS, options: suggestions ? OPTIONS_CAP_MS : 0, quiet: QUIET_CAP_MS };
  let [seen, searched, quiet, spent] = [activity.changes, null, 0, 0];
  while (quiet < QUIET_MS && left.quiet > 0) {
    const elapsed = await tick();
    if (left.options > 0 && searched !== activity.changes) {
      searched = activity.changes;
      if (showsOptions()) left.options = 0;
    }
    const stage = activity.loads.size && left.load > 0 ? "load" : left.options > 0 ? "options" : "quiet";
    const isBusy = stage !== "quiet" || seen !== activity.changes || activity.timers.size || isAnimating();
    left[stage] -= elapsed;
    quiet = isBusy ? 0 : quiet + elapsed;
    seen = activity.changes;
    spent += elapsed;
  }
  return spent;
}

/** Come to rest, and give a page that still looks as it did `patience` milliseconds more. Returns the last probe. */
async function settle({ suggestions, patience }) {
  await comeToRest(suggestions);
  let latest = probe();
  while (latest.report === delivered.report && patience > 0) {
    const seen = activity.changes;
    while (seen === activity.changes && patience > 0) patience -= await tick();
    if (seen !== activity.changes) patience -= await comeToRest(false);
    latest = probe();
  }
  return latest;
}

/** The probe, one frame after an action that changed the page and deferred nothing. Otherwise null. */
async function probeIfFinished() {
  const seen = activity.changes;
  const isFinished = () => hasNothingDeferred(QUIET_MS) && seen === activity.changes;
  const latest = document.documentElement && isFinished() && (await nextFrame(QUIET_MS)) && isFinished() && probe();
  return latest && latest.report !== delivered.report ? latest : null;
}

function deliver(latest) {
  immediateAction = null;
  delivered = latest;
  return latest.report;
}

/** The stamped control and a point on it. If it was drawn anew, or now says something else, its like is looked for. */
function locate(stamped) {
  const { element, subject, role, name, near, identity } = stamped;
  if (element.isConnected && element.ownerDocument.defaultView && !near && nameOf(subject, role) === name) {
    const point = !subject.matches(":disabled") && uncoveredPoint(element);
    if (point) return { ...stamped, point };
  }
  const again = new Survey().controls().found.find((control) => control.identity === identity);
  return again && { ...again, point: uncoveredPoint(again.element, again.clip) };
}

async function aim(stamp) {
  const stamped = delivered.found[stamp];
  for (let left = ACTION_CAP_MS; stamped && left > 0; left -= await tick()) {
    const control = locate(stamped);
    if (control) {
      beginAction();
      immediateAction = activity.action;
      return control;
    }
  }
  return null;
}

function announce(field) {
  field.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  field.dispatchEvent(new Event("change", { bubbles: true }));
}

function selectContents(field) {
  if (field.select) field.select();
  else field.ownerDocument.getSelection().selectAllChildren(field);
}

// What each operation does inside the page. It returns what is left for the real mouse and keyboard.
const PREPARE = {
  click: ({ point }) => ({ point }),
  enter({ subject }) {
    subject.focus({ preventScroll: true });
    return { key: "Enter" };
  },
  type({ subject }, text) {
    subject.focus({ preventScroll: true });
    if (subject.localName === "input" && PICKED_TYPES.test(subject.type)) {
      // Through the prototype, or a framework that guards `value` would miss the change.
      Object.getOwnPropertyDescriptor(Object.getPrototypeOf(subject), "value").set.call(subject, text);
      announce(subject);
      return {};
    }
    selectContents(subject);
    return text ? { text } : { key: "Delete" };
  },
  select({ subject }, index) {
    subject.selectedIndex = index;
    announce(subject);
    return {};
  },
};

const commands = {
  probe: () => deliver(probe()),
  settle: async (plan) => void (await settle(plan)),
  /** Returns the report, and whether it came early. `retract` takes back one that did. */
  async settleAndProbe(plan) {
    if (plan.retract) delivered = beforeEarlyProbe ?? delivered;
    const early = !plan.suggestions && (await probeIfFinished());
    beforeEarlyProbe = early ? delivered : null;
    return [deliver(early || (await settle(plan))), Boolean(early)];
  },
  element: async (stamp) => (await aim(stamp))?.element ?? null,
  async prepare({ stamp, operation, argument }) {
    const control = await aim(stamp);
    return control && PREPARE[operation](control, argument);
  },
  scroll(direction) {
    beginAction();
    const box = new Survey().scroller(direction);
    box?.scrollBy({ top: direction * Math.round(box.clientHeight * SCROLL_SHARE), behavior: "instant" });
  },
  wholeText(limit) {
    const survey = new Survey(true);
    return survey.safe(survey.text(), limit);
  },
};

Object.defineProperty(window, KEY, { value: Object.freeze({ activity, commands }) });
