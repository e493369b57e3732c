// Makes the page like a newer copy of itself, while focus, scrolling, selected text and open menus stay as they are.
// Elements are matched by id, or else by order. A script fills those marked `data-own`.

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  const isOwn = old.hasAttribute("data-own");
  if (!old.isEqualNode(fresh)) {
    copyAttributes(old, fresh, isOwn ? "hidden" : "open");
    if (!isOwn) morphChildren(old, fresh);
  }
}

function copyAttributes(old, fresh, spared) {
  for (const name of old.getAttributeNames()) {
    if (name !== spared && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== spared && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

function morphChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const named = new Map();
  for (const child of [...old.children].filter((each) => each.id)) {
    if (wanted.has(child.id)) named.set(child.id, child);
    else child.remove();
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    // Moving an element loses its focus and scrolling, so what is merely in its way goes instead.
    while (named.has(child.id) && next && !next.id) next = removed(next);
    const match = child.id ? named.get(child.id) : next && !next.id && next;
    const kept = match && match.nodeName === child.nodeName ? match : child;
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept, next);
    if (kept !== child) morph(kept, child);
  }
  while (next) next = removed(next);
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
