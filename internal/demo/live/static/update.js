/**
 * Replaces only the children that differ, so that a selection survives, and a screen reader
 * announces only what is new.
 * @param {Element} parent
 * @param {Node[]} children
 */
export function setChildren(parent, children) {
  children.forEach((child, index) => {
    const current = parent.childNodes[index];
    if (!current) parent.append(child);
    else if (!current.isEqualNode(child)) current.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

/**
 * Marks a button as unavailable. It keeps the focus and still sends its request, whose refusal says why.
 * @param {HTMLElement} button
 * @param {boolean} isDisabled
 */
export function setDisabled(button, isDisabled) {
  button.ariaDisabled = String(isDisabled);
}
