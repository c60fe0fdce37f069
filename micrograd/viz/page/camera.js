// Which part of the picture is on the stage. One finger or the mouse drags it, and two pinch.

const LEGIBLE = 0.75; // the least zoom at which numbers are easy to read
const WHOLE = 0.58; // down to this zoom, seeing all of a picture matters more
const camera = { x: 0, y: 0, zoom: 1, isPlacedByHand: false };

function move(dx, dy, factor = 1) {
  Object.assign(camera, { x: camera.x + dx, y: camera.y + dy, zoom: camera.zoom * factor });
  $("sheet").style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${camera.zoom})`;
}

// Zoom about a point of the stage.
function zoom(factor, x = $("stage").clientWidth / 2, y = $("stage").clientHeight / 2) {
  factor = Math.max(0.02, Math.min(8, camera.zoom * factor)) / camera.zoom;
  move((x - camera.x) * (1 - factor), (y - camera.y) * (1 - factor), factor);
  camera.isPlacedByHand = true;
}

const zoomToFit = (width, height) =>
  Math.min($("stage").clientWidth / width, $("stage").clientHeight / height, 1.2);

// Show the whole picture. If that takes a zoom below `limit`, show where it starts instead.
function fit(limit = 0) {
  const { offsetWidth: width, offsetHeight: height } = $("sheet"),
    whole = zoomToFit(width, height);
  if (!whole) return; // a notebook has not shown the page yet
  // Failing that, it may fit one way, and need panning only the other.
  const oneWay = Math.max(zoomToFit(width, 0), zoomToFit(0, height));
  const zoom = whole >= limit ? whole : oneWay >= limit ? Math.min(oneWay, LEGIBLE) : LEGIBLE;
  const x = ($("stage").clientWidth - width * zoom) / 2,
    y = ($("stage").clientHeight - height * zoom) / 2;
  Object.assign(camera, { x: Math.max(0, x), y: Math.max(0, y), zoom, isPlacedByHand: !limit });
  move(0, 0);
}

// Pan no further than it takes to bring an element onto the stage.
function reveal(element) {
  const a = element.getBoundingClientRect(),
    b = $("stage").getBoundingClientRect(),
    margin = 12;
  const shift = (before, after) => (before > 0 ? before + margin : after < 0 ? after - margin : 0);
  move(shift(b.left - a.left, b.right - a.right), shift(b.top - a.top, b.bottom - a.bottom));
}

const pointers = new Map();
let travelled = 0;

// The middle of the fingers that are down, and how far apart they are.
function grip() {
  const [a, b = a] = pointers.values();
  return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, width: Math.hypot(a.x - b.x, a.y - b.y) };
}

$("stage").onpointerdown = (event) => {
  if (event.button) return;
  if (event.isPrimary) pointers.clear();
  if (!pointers.size) travelled = 0;
  pointers.set(event.pointerId, event);
};
window.onpointermove = (event) => {
  if (!pointers.has(event.pointerId)) return;
  const before = grip();
  pointers.set(event.pointerId, event);
  const after = grip(),
    stage = $("stage").getBoundingClientRect();
  travelled += Math.hypot(after.x - before.x, after.y - before.y);
  move(after.x - before.x, after.y - before.y);
  zoom(before.width ? after.width / before.width : 1, after.x - stage.left, after.y - stage.top);
};
window.onpointerup = window.onpointercancel = (event) => pointers.delete(event.pointerId);
// A drag must not end as a click on a box, nor as a fling, which would swallow the next tap.
$("stage").addEventListener("touchmove", (event) => travelled > 10 && event.preventDefault(), {
  passive: false,
});
$("stage").addEventListener("click", (event) => travelled > 10 && event.stopPropagation(), true);
$("stage").onwheel = (event) => {
  if (window !== top && !document.hasFocus()) return; // let a notebook scroll past
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), event.clientX, event.clientY - $("stage").offsetTop);
};
