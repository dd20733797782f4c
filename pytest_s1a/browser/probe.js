// The probe: one walk over what is drawn, for the text and the controls that a user could see and reach right now.

const MAX_CONTROLS = 250;
const MAX_SELECT_OPTIONS = 2000;
// Python redacts first and clips afterwards, so it gets more than a model will.
const TEXT_SENT = 8000;
const LABEL_SENT = 1000;
const MASK = "[redacted]";
const LONGEST_PLAIN_CONTROL = 200; // with more text, an element with a listener is a region and no button
const SMALLEST_VISIBLE_PX = 2; // text for screen readers alone sits in a box of one pixel
const HIT_SPOTS = [[0.5, 0.5], [0.15, 0.5], [0.85, 0.5], [0.5, 0.15], [0.5, 0.85]];

const intersect = (a, b) => ({
  left: Math.max(a.left, b.left),
  top: Math.max(a.top, b.top),
  right: Math.min(a.right, b.right),
  bottom: Math.min(a.bottom, b.bottom),
});
const shift = (box, x, y) => ({ left: box.left + x, top: box.top + y, right: box.right + x, bottom: box.bottom + y });
const isRoomy = (box) => box.right - box.left >= SMALLEST_VISIBLE_PX && box.bottom - box.top >= SMALLEST_VISIBLE_PX;
const overlaps = (a, b) => a.top < b.bottom && a.bottom > b.top && a.left < b.right && a.right > b.left;
const viewportOf = (view) => ({ left: 0, top: 0, right: view.innerWidth, bottom: view.innerHeight });

/** Judged at the middle of a line, which stays where it is when the font changes. */
function showsLine(box, clip) {
  const middle = (box.top + box.bottom) / 2;
  return box.width > 0 && middle >= clip.top && middle < clip.bottom && box.right > clip.left && box.left < clip.right;
}

/** The element whose overflow applies to the window, and so neither clips nor scrolls a box of its own. */
function viewportOwner({ documentElement, body }) {
  return body && styleOf(documentElement).overflowY === "visible" ? body : documentElement;
}

function frameOrigin(frame) {
  const [box, style] = [frame.getBoundingClientRect(), styleOf(frame)];
  return [
    box.left + frame.clientLeft + parseFloat(style.paddingLeft),
    box.top + frame.clientTop + parseFloat(style.paddingTop),
  ];
}

function elementAt(root, x, y) {
  const hit = root.elementFromPoint(x, y);
  const inner = hit?.shadowRoot?.elementFromPoint(x, y);
  return inner && inner !== hit ? elementAt(hit.shadowRoot, x, y) : hit;
}

/** The point in the top window, if a click there would reach the element. */
function reach(element, x, y) {
  const hit = elementAt(element.ownerDocument, x, y);
  // A click on slotted text is reported on the host, though it goes to what holds the slot.
  const slotHolder = hit?.shadowRoot?.elementsFromPoint(x, y).find((under) => under !== hit);
  const reaches = (node) => isInside(node, element) || node?.closest("label")?.control === element;
  if (!reaches(hit) && !reaches(slotHolder)) return null;
  const view = element.ownerDocument.defaultView;
  if (view === window) return { x, y };
  const [left, top] = frameOrigin(view.frameElement);
  return reach(view.frameElement, x + left, y + top);
}

function uncoveredPoint(element, clip = viewportOf(element.ownerDocument.defaultView)) {
  for (const whole of element.getClientRects()) {
    const box = intersect(whole, clip);
    if (!isRoomy(box)) continue;
    for (const [across, down] of HIT_SPOTS) {
      const point = reach(element, box.left + across * (box.right - box.left), box.top + down * (box.bottom - box.top));
      if (point) return point;
    }
  }
  return null;
}

class Survey {
  pieces = [];
  candidates = [];
  scrollers = [];
  passwords = new Set();
  closedFrames = 0;

  /** `everything` lifts the viewport's limits from the text. */
  constructor(everything = false) {
    this.everything = everything;
    this.visitDocument(document, viewportOf(window), "");
  }

  visitDocument(owner, clip, within) {
    const root = owner.documentElement;
    if (!root) return;
    const locked = /hidden|clip/.test(styleOf(viewportOwner(owner)).overflowY);
    if (owner.scrollingElement && !locked) this.scrollers.push({ element: owner.scrollingElement, clip, within });
    this.findPasswords(owner);
    const range = owner.createRange();
    this.visit(root, { range, clip, clipOfAbsolute: clip, clipOfFixed: clip, within, shown: true, inControl: false });
  }

  visit(element, outer) {
    const tag = element.localName;
    if (UNREAD.has(tag)) return;
    const box = element.getBoundingClientRect();
    const isAway = !this.everything && box.height > 0 && !overlaps(box, outer.clipOfFixed);
    if (isAway && !this.holdsAnythingIn(element, outer.clipOfFixed)) return; // most of a long page ends here

    const style = styleOf(element);
    const { display } = style;
    if (display === "none") return;
    const scope = this.enter(element, box, style, outer);
    const before = this.candidates.length;
    const role = isAway || (!scope.shown && !FIELDS.has(tag)) ? null : this.offer(element, box, scope);

    const gap = tag === "br" ? "\n" : gapAround(display);
    const start = this.pieces.push(gap);
    if (tag === "iframe" || tag === "frame") this.visitFrame(element, box, scope);
    else if (!FIELDS.has(tag)) this.visitChildren(element, { ...scope, inControl: scope.inControl || Boolean(role) });
    this.pieces.push(gap);

    const isLeaf = !isAway && scope.shown && !scope.inControl && this.candidates.length === before && !role;
    if (isLeaf && looksClickable(element, style, outer)) this.offerPlain(element, box, scope, start);
  }

  /** What the element passes on to its children. */
  enter(element, box, style, outer) {
    const { position } = style;
    const own = position === "fixed" ? outer.clipOfFixed : position === "absolute" ? outer.clipOfAbsolute : outer.clip;
    const clips = style.overflowY !== "visible" && element !== viewportOwner(element.ownerDocument);
    const clip = clips && !/^(inline|contents)$/.test(style.display) ? intersect(own, box) : own;
    const group = groupOf(element);
    const within = group && (group !== "list" || !outer.within) ? group : outer.within;
    if (clips && /auto|scroll/.test(style.overflowY) && isRoomy(clip)) {
      this.scrollers.push({ element, clip, within, floats: position === "fixed" || position === "absolute" });
    }
    const faded = outer.faded || style.opacity === "0";
    return {
      ...outer,
      own,
      clip,
      clipOfAbsolute: position === "static" ? outer.clipOfAbsolute : clip,
      within,
      faded,
      shown: !faded && style.visibility === "visible",
      pointer: style.cursor === "pointer",
      disabled: outer.disabled || element.ariaDisabled === "true",
    };
  }

  visitChildren(element, scope) {
    if (element.shadowRoot) {
      observe(element.shadowRoot);
      this.findPasswords(element.shadowRoot);
    }
    const isFolded = element.localName === "details" && !element.open;
    for (const child of drawnChildren(element)) {
      if (isFolded && child.localName !== "summary") continue;
      if (child.nodeType === Node.ELEMENT_NODE) this.visit(child, scope);
      else if (child.nodeType === Node.TEXT_NODE && scope.shown) this.read(child, scope);
    }
  }

  read(node, { range, clip }) {
    if (!node.data.trim()) return this.pieces.push(" ");
    if (!this.everything) {
      if (!isRoomy(clip)) return;
      range.selectNodeContents(node);
      if (!Array.prototype.some.call(range.getClientRects(), (line) => showsLine(line, clip))) return;
    }
    this.pieces.push(node.data.replace(/\s+/g, " "));
  }

  visitFrame(frame, box, scope) {
    const visible = intersect(box, scope.own);
    if (!scope.shown || !(this.everything || isRoomy(visible))) return;
    if (!frame.contentDocument) return void (this.closedFrames += 1);
    const [left, top] = frameOrigin(frame);
    this.visitDocument(frame.contentDocument, shift(visible, -left, -top), scope.within);
  }

  /** A box out of view can still hold a fixed bar or a pop-up. This walk reads no styles, and is much cheaper. */
  holdsAnythingIn(parent, viewport) {
    if (parent.shadowRoot) {
      this.findPasswords(parent.shadowRoot);
      if (this.holdsAnythingIn(parent.shadowRoot, viewport)) return true;
    }
    for (let child = parent.firstElementChild; child; child = child.nextElementSibling) {
      if (overlaps(child.getBoundingClientRect(), viewport) || this.holdsAnythingIn(child, viewport)) return true;
    }
    return false;
  }

  findPasswords(root) {
    for (const field of root.querySelectorAll("input")) {
      if (isPassword(field) && field.value) this.passwords.add(field.value);
    }
  }

  /** Returns the element's role, if it has one, even where it can't be offered. */
  offer(element, box, scope) {
    // A styled checkbox hides the real one, and its label takes the clicks.
    const ticked = element.localName === "label" && /^(checkbox|radio)$/.test(element.control?.type);
    const subject = ticked && !isDrawn(element.control) ? element.control : element;
    const role = roleOf(subject);
    if (!role) return null;
    const isSeen = scope.shown || (/^(checkbox|radio|select)$/.test(role) && !standsBehindLabel(element));
    if (isSeen && !scope.disabled && !subject.matches(":disabled") && isRoomy(intersect(box, scope.own))) {
      this.candidates.push({ element, subject, role, clip: scope.own, within: scope.within });
    }
    return role;
  }

  offerPlain(element, box, scope, start) {
    if (scope.disabled || !isRoomy(intersect(box, scope.own))) return;
    if (squeeze(this.pieces.slice(start).join("")).length > LONGEST_PLAIN_CONTROL) return;
    const role = element.localName === "li" ? "option" : "button";
    if (!nameOf(element, role)) return;
    this.candidates.push({ element, subject: element, role, clip: scope.own, within: scope.within });
  }

  /** The uncovered controls in the page's order, and how many more there may be beyond the cap. */
  controls() {
    const found = [];
    let looked = 0;
    for (; looked < this.candidates.length && found.length < MAX_CONTROLS; looked += 1) {
      const candidate = this.candidates[looked];
      if (!uncoveredPoint(candidate.element, candidate.clip)) continue;
      found.push({ ...candidate, name: nameOf(candidate.subject, candidate.role), near: "" });
    }
    const label = (control) => `${control.role}\n${control.name}\n${control.within}`;
    for (const twins of Map.groupBy(found, label).values()) {
      if (twins.length > 1) twins.forEach((twin) => (twin.near = nearbyText(twin.element, twins)));
    }
    for (const twins of Map.groupBy(found, (control) => `${label(control)}\n${control.near}`).values()) {
      twins.forEach((twin, place) => (twin.identity = `${label(twin)}\n${twin.near}\n${place}/${twins.length}`));
    }
    return { found, omitted: this.candidates.length - looked };
  }

  /** What a turn of the wheel would move: a pop-up, else what lies at the centre, else the page, else any box. */
  scroller(direction) {
    const [x, y] = [innerWidth / 2, innerHeight / 2];
    const rank = ({ element, clip, within, floats }) => {
      if (element === document.scrollingElement) return 2;
      if (floats || /^(dialog|menu)/.test(within)) return 0;
      return clip.left <= x && x < clip.right && clip.top <= y && y < clip.bottom ? 1 : 3;
    };
    const movable = this.scrollers.filter(({ element, clip }) => {
      const room = direction < 0 ? element.scrollTop : element.scrollHeight - element.clientHeight - element.scrollTop;
      const isPage = element === element.ownerDocument.scrollingElement;
      return room >= SMALLEST_VISIBLE_PX && (isPage || uncoveredPoint(element, clip));
    });
    return movable.reverse().sort((a, b) => rank(a) - rank(b))[0]?.element;
  }

  text() {
    return this.pieces.join("").replace(/ +/g, " ").replace(/ ?\n[\n ]*/g, "\n").trim();
  }

  /** `text` without any password that the page holds, cut where no key is cut in two. */
  safe(text, limit = LABEL_SENT) {
    for (const password of [...this.passwords].sort((a, b) => b.length - a.length)) {
      const inForm = new URLSearchParams({ "": password }).toString().slice(1);
      const spellings = new Set([password, squeeze(password), inForm, encodeURIComponent(password.toWellFormed())]);
      for (const spelling of spellings) {
        if (spelling) text = text.split(MASK).map((part) => part.replaceAll(spelling, MASK)).join(MASK);
      }
    }
    if (text.length <= limit) return text.toWellFormed();
    let end = limit;
    while (end > limit * 0.8 && /[!-~]/.test(text[end])) end -= 1;
    return text.slice(0, end).toWellFormed();
  }
}

function gapAround(display) {
  if (display === "inline" || display === "contents") return "";
  return /inline|cell/.test(display) ? " " : "\n";
}

function isDrawn(field) {
  const isVisible = field.checkVisibility({ opacityProperty: true, visibilityProperty: true });
  return isVisible && isRoomy(field.getBoundingClientRect());
}

const standsBehindLabel = (field) => field.localName === "input" && field.labels?.length > 0;

function looksClickable(element, style, outer) {
  if (/^(html|body|label)$/.test(element.localName)) return false;
  return (style.cursor === "pointer" && !outer.pointer) || activity.clickable.has(element) || Boolean(element.onclick);
}

/** What tells a control from others of its name: the text of the largest box that holds it and none of them. */
function nearbyText(element, twins) {
  let row = element;
  for (let parent; (parent = drawnParent(row)); row = parent) {
    if (twins.some((twin) => twin.element !== element && isInside(twin.element, parent))) break;
  }
  return row === element ? "" : squeeze(contentText(row));
}

function describe(control, survey) {
  const { subject, role } = control;
  const choices = role === "select" ? [...subject.options].filter((option) => !option.matches(":disabled")) : [];
  return {
    role,
    name: survey.safe(control.name),
    value: isPassword(subject) ? valueOf(subject, role) : survey.safe(valueOf(subject, role)),
    state: stateOf(subject, role),
    within: survey.safe(control.within),
    near: survey.safe(control.near),
    typable: isTypable(subject, role),
    password: isPassword(subject),
    options: choices.slice(0, MAX_SELECT_OPTIONS).map((option) => [option.index, survey.safe(squeeze(option.label))]),
    option_count: choices.length,
  };
}

/** The report as JSON text, which crosses to Python much faster than an object, and the controls that it numbers. */
function probe() {
  const survey = new Survey();
  const { found, omitted } = survey.controls();
  const text = survey.text();
  const sent = survey.safe(text, TEXT_SENT);
  const report = stringify({
    url: survey.safe(location.href, TEXT_SENT),
    title: survey.safe(document.title),
    text: sent,
    controls: found.map((control) => describe(control, survey)),
    can_scroll_up: Boolean(survey.scroller(-1)),
    can_scroll_down: Boolean(survey.scroller(1)),
    scroll_position: survey.scrollers.reduce((sum, { element }) => sum + Math.round(element.scrollTop), 0),
    omitted_characters: text.length > TEXT_SENT ? Math.max(0, text.length - sent.length) : 0,
    omitted_controls: omitted,
    omitted_frames: survey.closedFrames,
  });
  return { report, found };
}
