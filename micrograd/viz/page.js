// Plays what Python prepared: a list of views, each with its picture, its boxes and its steps.
// Labels only ever reach the page through textContent.
"use strict";
const $ = (id) => document.getElementById(id);
const views = JSON.parse($("data").textContent);
const STEP_HEADS = ["to", "incoming gradient", "× local derivative", "= passed back", "+ sum so far", "= running sum"];
const HELP = "Step through both passes with → and ←. Click a box for its numbers, or an underlined one to open it.";
const camera = { x: 0, y: 0, zoom: 1 };
let view, position; // a position past the last step shows the finished picture

function make(tag, text) {
  const element = document.createElement(tag);
  element.textContent = text;
  return element;
}

function tell(say, heads, rows = []) {
  $("say").textContent = say;
  $("work").replaceChildren();
  for (const cells of rows.length ? [heads, ...rows] : []) {
    $("work").insertRow().append(...cells.map((cell) => make(cells === heads ? "th" : "td", cell)));
  }
}

// Views

function show(next) {
  view = next;
  $("sheet").innerHTML = view.svg; // written by Graphviz, which escapes its text
  view.boxes.forEach((box, i) => {
    const node = $(`b${i}`);
    node.querySelectorAll("text").forEach((text, line) => text.classList.add(box.lines[line]));
    node.classList.toggle("opens", box.opens !== null);
    node.style.pointerEvents = "all";
    node.onclick = () => (box.opens === null ? choose(i) : enter(views[box.opens]));
    if (box.opens === null) return;
    node.setAttribute("tabindex", 0);
    node.onkeydown = (event) => event.key === "Enter" && node.onclick();
  });
  const trail = view.parent === null ? views.filter((v) => v.parent === null).map(crumb) : [crumb(view)];
  for (let v = views[view.parent]; v; v = views[v.parent]) trail.unshift(crumb(v), "›");
  $("trail").replaceChildren(...trail);
  $("notes").textContent = view.notes;
  $("slider").max = view.steps.length;
  go(view.steps.length);
  fit(0.6);
}

function enter(inner) {
  inner.parent = views.indexOf(view); // a neuron can be reached from more than one view
  show(inner);
}

function crumb(target) {
  const button = make("button", target.title);
  button.setAttribute("aria-current", target === view);
  button.onclick = () => show(target);
  return button;
}

function choose(i) {
  const box = view.boxes[i];
  for (const node of $("sheet").querySelectorAll(".node")) node.classList.toggle("chosen", node.id === `b${i}`);
  tell(`${box.name}  ${box.say}`, ["", "value", "grad"], box.rows);
}

// Steps

function go(to) {
  position = Math.max(0, Math.min(view.steps.length, to));
  const step = view.steps[position];
  const done = view.steps.slice(0, position + 1);
  const seen = (phase, key) => new Set(done.filter((s) => s.phase === phase).flatMap((s) => s[key]));
  const computed = seen("forward", "boxes"), used = seen("backward", "links");
  const grads = Object.assign({}, ...done.map((s) => s.grads));
  view.boxes.forEach((box, i) => {
    const node = $(`b${i}`), line = node.querySelector(".grad");
    node.classList.toggle("no-value", !computed.has(i));
    node.classList.toggle("no-grad", !!step && !(i in grads));
    node.classList.toggle("current", !!step?.boxes.includes(i));
    node.classList.remove("chosen");
    if (line && i in grads) rewrite(line, grads[i]);
  });
  for (const edge of $("sheet").querySelectorAll(".edge")) {
    const i = Number(edge.id.slice(1));
    edge.classList.toggle("unused", !!step && !used.has(i));
    edge.classList.toggle("current", !!step?.links.includes(i));
  }
  $("slider").value = position;
  const phase = view.steps.filter((s) => s.phase === step?.phase);
  $("progress").textContent = step ? `${step.phase} ${phase.indexOf(step) + 1} of ${phase.length}` : "both passes done";
  tell(step ? step.say : HELP, STEP_HEADS, step?.rows);
  if (step?.boxes.length) reveal($(`b${step.boxes[0]}`));
}

function rewrite(line, text) {
  const { x, width } = line.getBBox();
  if (width && line.textContent !== text) {
    line.setAttribute("x", x + width / 2);
    line.setAttribute("text-anchor", "middle");
  }
  line.textContent = text;
}

// The camera

function move(dx, dy, factor = 1) {
  Object.assign(camera, { x: camera.x + dx, y: camera.y + dy, zoom: camera.zoom * factor });
  $("sheet").style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${camera.zoom})`;
}

function zoom(factor, x = $("stage").clientWidth / 2, y = $("stage").clientHeight / 2) {
  factor = Math.max(0.02, Math.min(8, camera.zoom * factor)) / camera.zoom;
  move((x - camera.x) * (1 - factor), (y - camera.y) * (1 - factor), factor);
}

// A picture that would fit only below `least`, where text is too small, shows a part instead.
function fit(least = 0) {
  const { clientWidth: w, clientHeight: h } = $("stage"), { offsetWidth: sw, offsetHeight: sh } = $("sheet");
  if (!w || !h) return;
  const whole = Math.min(w / sw, h / sh, 1.2), scale = whole < 0.75 * least ? least : whole;
  Object.assign(camera, { x: (w - sw * scale) / 2, y: (h - sh * scale) / 2, zoom: scale });
  move(0, 0);
  if (view.parent === null) reveal($(`b${view.boxes.length - 1}`));
}

function reveal(node) {
  const a = node.getBoundingClientRect(), b = $("stage").getBoundingClientRect();
  const dx = a.left < b.left || a.right > b.right ? (b.left + b.right - a.left - a.right) / 2 : 0;
  const dy = a.top < b.top || a.bottom > b.bottom ? (b.top + b.bottom - a.top - a.bottom) / 2 : 0;
  move(dx, dy);
}

let pressed, held; // where a drag began, and where it is now
$("stage").onpointerdown = (event) => (pressed = held = event);
$("stage").onpointermove = (event) => {
  if (!event.buttons || !held) return;
  move(event.x - held.x, event.y - held.y);
  held = event;
  // Capturing the pointer keeps a drag from ending as a click on a box.
  if (Math.hypot(held.x - pressed.x, held.y - pressed.y) > 5) $("stage").setPointerCapture(event.pointerId);
};
$("stage").onlostpointercapture = $("stage").onpointerup = () => (held = null);
$("stage").onwheel = (event) => {
  if (window !== top && !document.hasFocus()) return; // let a notebook scroll past
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), event.clientX, event.clientY - $("stage").offsetTop);
};

// Search

let matches = [], match = -1;
$("search").oninput = () => {
  const wanted = $("search").value.trim().toLowerCase();
  const has = (box) => wanted && [box.name, box.say, ...box.rows.map((row) => row[0])].some((t) => t.toLowerCase().includes(wanted));
  const all = [...new Set([view, ...views])].flatMap((v) => v.boxes.map((box, i) => ({ v, i, box })));
  const named = ({ box }) => box.name.toLowerCase().includes(wanted);
  matches = all.filter(({ box }) => has(box)).sort((a, b) => named(b) - named(a));
  match = -1;
  $("matches").textContent = wanted && `${matches.length} found`;
};
$("search").onkeydown = (event) => {
  event.stopPropagation();
  if (event.key === "Escape") $("search").blur();
  if (event.key !== "Enter" || !matches.length) return;
  match = (match + 1) % matches.length;
  const { v, i } = matches[match];
  if (v !== view) show(v);
  choose(i);
  reveal($(`b${i}`));
  $("matches").textContent = `${match + 1} of ${matches.length}`;
};

// Buttons and keys

const commands = [
  ["first", "Home", () => go(0)],
  ["previous", "ArrowLeft", () => go(position - 1)],
  ["next", "ArrowRight", () => go((position + 1) % (view.steps.length + 1))],
  ["turn", "b", () => go(view.steps.findIndex((step) => step.phase === "backward"))],
  ["last", "End", () => go(view.steps.length)],
  ["zoom-in", "+", () => zoom(1.25)],
  ["zoom-out", "-", () => zoom(0.8)],
  ["fit", "0", () => fit()],
  [null, "/", () => $("search").focus()],
  [null, "Escape", () => view.parent !== null && show(views[view.parent])],
];
for (const [id, , run] of commands) if (id) $(id).onclick = run;
$("slider").oninput = () => go(Number($("slider").value));
document.onkeydown = (event) => {
  const command = commands.find(([, key]) => key === event.key);
  if (!command || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  command[2]();
};

show(views[0]);
new ResizeObserver(() => fit(0.6)).observe($("stage"));
