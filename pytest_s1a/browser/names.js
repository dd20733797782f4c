// What an element is to a user: its role, name, value and state.

const UNREAD = new Set(["script", "style", "noscript", "template", "head", "datalist", "option", "optgroup"]);
const FIELDS = new Set(["input", "select", "textarea"]);
const CONTROL_ROLES = new Set(
  `button checkbox combobox link menuitem menuitemcheckbox menuitemradio option radio searchbox slider spinbutton
   switch tab textbox treeitem`.split(/\s+/),
);
const INPUT_ROLES = {
  button: "button", submit: "button", reset: "button", image: "button", checkbox: "checkbox", radio: "radio",
  range: "slider", number: "spinbutton", search: "searchbox", hidden: null, file: null,
};
const TAG_ROLES = { button: "button", summary: "button", select: "select", textarea: "textbox" };
const GROUP_ROLES = { dialog: "dialog", alertdialog: "dialog", listbox: "list", list: "list", menu: "menu" };
const GROUP_TAGS = { dialog: "dialog", ul: "list", ol: "list" };
const UNTYPED_ROLES = new Set(["button", "checkbox", "radio"]);
const SECRET_AUTOCOMPLETE = /password|one-time-code|cc-number|cc-csc/;
const FILLED = "(filled)";
const CAPTION_LENGTH = 60;

const squeeze = (text) => text.replace(/\s+/g, " ").trim();
const styleOf = (element) => element.ownerDocument.defaultView.getComputedStyle(element);
const roleAttribute = (element) => element.getAttribute("role")?.trim().split(/\s+/)[0];

/** Pages put markup in titles and labels for their tooltip libraries. */
const attributeText = (element, name) => squeeze((element.getAttribute(name) ?? "").replace(/<\/?[a-z][^<>]*>/gi, " "));

/** The children as they are drawn: a shadow root's in place of its host's, and a slot's assigned nodes. */
function drawnChildren(element) {
  if (element.shadowRoot) return element.shadowRoot.childNodes;
  if (element.localName !== "slot") return element.childNodes;
  const assigned = element.assignedNodes();
  return assigned.length ? assigned : element.childNodes;
}

const drawnParent = (node) => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host ?? null;

function isInside(node, ancestor) {
  while (node && node !== ancestor) node = drawnParent(node);
  return Boolean(node);
}

function roleOf(element) {
  const tag = element.localName;
  if (tag === "select") return "select";
  const role = roleAttribute(element);
  if (CONTROL_ROLES.has(role)) return role;
  if (tag === "input") {
    if (element.type in INPUT_ROLES) return INPUT_ROLES[element.type];
    return element.hasAttribute("aria-autocomplete") ? "combobox" : "textbox";
  }
  if (tag === "a") return element.hasAttribute("href") ? "link" : null;
  if (element.hasAttribute("contenteditable") && element.isContentEditable) return "textbox";
  return Object.hasOwn(TAG_ROLES, tag) ? TAG_ROLES[tag] : null;
}

/** The dialog, list or menu that this element is, such as "dialog: Departure date". */
function groupOf(element) {
  const role = roleAttribute(element);
  const kinds = role ? GROUP_ROLES : GROUP_TAGS;
  if (!Object.hasOwn(kinds, role || element.localName)) return null;
  const kind = kinds[role || element.localName];
  const name = givenName(element);
  return name ? `${kind}: ${name}` : kind;
}

function contentText(node, isRoot = true) {
  if (node.nodeType === Node.TEXT_NODE) return node.data;
  if (node.nodeType !== Node.ELEMENT_NODE || UNREAD.has(node.localName) || FIELDS.has(node.localName)) return "";
  const style = styleOf(node);
  if (!isRoot) {
    if (style.display === "none" || style.visibility !== "visible" || node.ariaHidden === "true") return "";
    const given = attributeText(node, "aria-label") || attributeText(node, "alt");
    if (given) return ` ${given} `;
  }
  const text = [...drawnChildren(node)].map((child) => contentText(child, false)).join("");
  return style.display === "inline" && node.localName !== "br" ? text : ` ${text} `;
}

function givenName(element) {
  const ids = element.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
  const sources = ids.map((id) => element.getRootNode().getElementById(id)).filter(Boolean);
  return squeeze(sources.map((source) => contentText(source)).join(" ")) || attributeText(element, "aria-label");
}

/** The short text just before a field whose page never tied a label to it. */
function caption(field) {
  const before = (node) => {
    let sibling = node.previousSibling;
    while (sibling && sibling.nodeType !== Node.ELEMENT_NODE && !contentText(sibling).trim()) {
      sibling = sibling.previousSibling;
    }
    return sibling;
  };
  const source = before(field) ?? (field.parentElement && before(field.parentElement));
  if (!source || (source.nodeType === Node.ELEMENT_NODE && roleOf(source))) return "";
  if (source.querySelector?.("input, select, textarea, button")) return "";
  const text = squeeze(contentText(source));
  return text.length <= CAPTION_LENGTH ? text : "";
}

function nameOf(element, role) {
  const name = givenName(element) || squeeze([...(element.labels ?? [])].map((label) => contentText(label)).join(" "));
  if (name) return name;
  if (element.localName === "input" && role === "button") {
    return attributeText(element, "value") || attributeText(element, "alt") || element.type;
  }
  if (FIELDS.has(element.localName) || element.isContentEditable) {
    return attributeText(element, "placeholder") || attributeText(element, "title") || caption(element);
  }
  return squeeze(contentText(element)) || attributeText(element, "title") || attributeText(element, "alt");
}

function isPassword(element) {
  return (
    element.localName === "input" &&
    (element.type === "password" || activity.passwords.has(element) || SECRET_AUTOCOMPLETE.test(element.autocomplete))
  );
}

function isTypable(element, role) {
  if (element.localName === "input") return !UNTYPED_ROLES.has(role) && !element.readOnly;
  if (element.localName === "textarea") return !element.readOnly;
  return Boolean(element.isContentEditable) && /^(textbox|searchbox|combobox)$/.test(role);
}

function valueOf(element, role) {
  if (isPassword(element)) return element.value && FILLED;
  if (role === "select") return [...element.selectedOptions].map((option) => squeeze(option.label)).join(", ");
  if (FIELDS.has(element.localName)) return UNTYPED_ROLES.has(role) ? "" : element.value;
  if (role === "textbox" || (role === "combobox" && givenName(element))) return squeeze(contentText(element));
  return attributeText(element, "aria-valuetext") || attributeText(element, "aria-valuenow");
}

function stateOf(element, role) {
  const states = [];
  const checked = element.localName === "input" && UNTYPED_ROLES.has(role) ? element.checked : element.ariaChecked;
  if (role !== "button" && checked !== null) states.push(String(checked) === "true" ? "checked" : "unchecked");
  const expanded = element.localName === "summary" ? element.parentElement?.open : element.ariaExpanded;
  if (expanded != null) states.push(String(expanded) === "true" ? "expanded" : "collapsed");
  if (element.ariaSelected === "true") states.push("selected");
  if (element.ariaPressed === "true") states.push("pressed");
  if (element.ariaCurrent && element.ariaCurrent !== "false") states.push("current");
  if (element.ariaInvalid === "true") states.push("invalid");
  if (element.readOnly) states.push("read-only");
  return states.join(", ");
}
