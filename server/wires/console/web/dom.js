// Building and updating elements. A string is always text: nothing here parses markup.

/** @typedef {Node | string | false | undefined | Children} Child */
/** @typedef {Array<Child>} Children */
/** @typedef {Record<string, string | false | undefined>} Attributes */

const SVG_TAGS = new Set(["svg", "path"]);

/**
 * h("a.button", {href}, "text") makes an element with classes, attributes and children.
 * @param {string} selector
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag = "", ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const name of classes) element.classList.add(name);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "string") setAttribute(element, name, value);
  }
  append(element, children);
  return element;
}

/** @param {Element} parent @param {Child} child */
function append(parent, child) {
  if (Array.isArray(child)) for (const each of child) append(parent, each);
  else if (child) parent.append(child);
}

/** @param {Element} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The Content-Security-Policy forbids the attribute, but not the property.
  if (name === "style" && element instanceof HTMLElement) element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Gives `live` the children of `fresh` with the least change, so that focus, selection and
 * scrolling outlast an update. An element with its own `update` method looks after itself.
 * @param {Element} live
 * @param {Element} fresh
 */
export function patch(live, fresh) {
  const wanted = [...fresh.childNodes];
  const present = [...live.childNodes];
  for (const extra of present.slice(wanted.length)) extra.remove();
  for (const [index, node] of wanted.entries()) {
    const old = present[index];
    if (!old) live.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) patchElement(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  }
}

/** @param {Element & {update?: (fresh: Element) => void}} live @param {Element} fresh */
function patchElement(live, fresh) {
  if (live.update) return live.update(fresh);
  for (const name of live.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) live.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (live.getAttribute(name) !== value) setAttribute(live, name, value);
  }
  if (live instanceof HTMLInputElement && live !== document.activeElement) {
    live.value = live.defaultValue;
  }
  patch(live, fresh);
}
