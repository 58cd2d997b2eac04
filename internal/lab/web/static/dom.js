/**
 * Returns an element of index.html. The type is loose because it depends on the ID.
 * @param {string} id
 * @returns {any}
 */
export const getElement = (id) => document.getElementById(id);

/** @typedef {Node | string | number | false | undefined} Child */

/**
 * Creates an element, omitting empty children. Strings become text nodes, so a name is never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Child | Child[])} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children.flat()) {
    if (child || child === 0) element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/**
 * Sets the text of an element, and hides it if the text is empty.
 * @param {string} id
 * @param {string} [text]
 */
export function setOptionalText(id, text = "") {
  Object.assign(getElement(id), { textContent: text, hidden: !text });
}
