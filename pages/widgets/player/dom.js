// Elements are built from properties, never from markup, so names that people type stay text.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function button(text, title, onclick, className = "") {
  return element("button", { type: "button", title, className, onclick }, text);
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Match a canvas to its size on screen, and return a context that draws in CSS pixels.
export function sized(canvas) {
  const ratio = devicePixelRatio;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * ratio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.globalAlpha = 1;
  return context;
}
