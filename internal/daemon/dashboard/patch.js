
// patch makes a node like another, touching only what differs, so that scroll, selection and focus stay.
// Elements with an id are matched by it, and the others by their order.
function patch(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  const { version, busy } = node.dataset;
  if (busy !== undefined || (version && version === wanted.dataset.version) || node.isEqualNode(wanted)) return;
  for (const { name } of [...node.attributes]) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, wanted);
}

function patchChildren(node, wanted) {
  const ids = new Set([...wanted.children].map((child) => child.id));
  const byID = new Map();
  const others = [];
  for (const child of [...node.childNodes]) {
    if (!child.id) others.push(child);
    else if (ids.has(child.id)) byID.set(child.id, child);
    else child.remove();
  }
  const children = [...wanted.childNodes].map((child) => {
    const match = child.id ? byID.get(child.id) : others[0]?.nodeName === child.nodeName && others.shift();
    if (match) patch(match, child);
    return match || child;
  });
  for (const child of others) child.remove();
  let next = node.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
}
