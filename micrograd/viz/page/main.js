// Moving about: between views, steps and cases, by button and by key.

for (const view of views) {
  view.steps = stepsOf(view);
  view.turn = view.steps.findIndex((step) => step.phase === "backward");
  for (const box of view.boxes) if (box.opens !== null) views[box.opens].name = box.name;
}

// Bring the page up to date with the numbers. `edited` is a field that the reader is using.
function refresh(edited) {
  const state = replay();
  paint(state);
  if (place.chosen) refreshCells(edited);
  else tellStep(state);
  $("alarm").textContent = isStillFaulty() ? graph.alarm : "";
  if (isLive) showCost();
}

function go(to, chosen = null) {
  const { steps } = place.view;
  Object.assign(place, { position: Math.max(0, Math.min(steps.length, to)), chosen });
  const step = steps[place.position],
    phase = steps.filter((s) => s.phase === step?.phase);
  $("slider").max = steps.length;
  $("slider").value = place.position;
  $("progress").textContent = step
    ? `${step.phase} ${phase.indexOf(step) + 1} of ${phase.length}`
    : "both passes done";
  $("notes").textContent = "";
  $("panel").scrollTop = 0;
  if (chosen) tellBox(chosen);
  refresh();
}

function stepTo(position) {
  go(position);
  const { steps, boxes, turn } = place.view;
  const lit = place.position === turn ? [boxes.length - 1] : (steps[place.position]?.boxes ?? []);
  for (const b of lit.slice(0, 2).reverse()) reveal($(`b${b}`));
}

const choose = (box, node) => go(place.position, { box, node });

// Each view keeps the step and the camera that it was left with.
function show(view, position = view.left?.position ?? view.steps.length) {
  if (place.view)
    place.view.left = { position: place.position, camera: { ...camera }, layout: layoutShown };
  place.view = view;
  lay(view);
  showTrail();
  showCases();
  go(position);
  if (view.left?.layout !== layoutShown) return frame();
  Object.assign(camera, view.left.camera);
  move(0, 0);
}

// The first sight of a view. If it is too large for the stage, that is where the model starts.
function frame() {
  fit(WHOLE);
  const first = place.view.boxes.findIndex((box) => !isGiven(box));
  for (const b of [first, place.chosen?.box ?? -1]) if (b >= 0) reveal($(`b${b}`));
}

// Open a box at the point that the passes have come to outside it.
function enter(b) {
  const outer = place.view,
    inner = views[outer.boxes[b].opens];
  const forward = outer.steps.findIndex((step) => step.box === b);
  const backward = outer.steps.findLastIndex(
    (step) => step.link !== undefined && step.boxes[1] === b,
  );
  let position = inner.steps.length;
  if (place.position <= forward) position = 0;
  else if (place.position < outer.turn) position = inner.turn - 1;
  else if (place.position <= backward) position = inner.turn;
  const isReturn = inner.parent === views.indexOf(outer) && inner.enteredAt === place.position;
  // A neuron can be reached from more than one view.
  Object.assign(inner, { parent: views.indexOf(outer), enteredAt: place.position });
  show(inner, isReturn ? undefined : position);
}

function jumpTo({ view, box, node }) {
  const isOfOtherCase = (n) =>
    place.case !== null && graph.case[n] >= 0 && graph.case[n] !== place.case;
  const hasNamesake = view.boxes[box].nodes.some(
    (n) => graph.name[n] === graph.name[node] && !isOfOtherCase(n),
  );
  if (node !== undefined && !hasNamesake) place.case = graph.case[node];
  show(view, view === place.view ? place.position : view.steps.length);
  choose(box, node);
  if (camera.zoom < WHOLE) zoom(LEGIBLE / camera.zoom);
  reveal($(`b${box}`));
}

function showTrail() {
  const crumb = (view) => {
    const title =
      views[view.parent]?.parent === null && view.name?.endsWith(view.title)
        ? view.name
        : view.title;
    return make(
      "button",
      { ariaCurrent: view === place.view, onclick: () => view === place.view || show(view) },
      title,
    );
  };
  const trail =
    place.view.parent === null
      ? views.filter((view) => view.parent === null).map(crumb)
      : [crumb(place.view)];
  for (let view = views[place.view.parent]; view; view = views[view.parent])
    trail.unshift(crumb(view), "›");
  $("trail").replaceChildren(...trail);
  if (place.view.parent !== null) $("trail").scrollLeft = $("trail").scrollWidth;
}

function showCases() {
  const { cases } = place.view;
  const all = cases.length > 1 ? [new Option(`all ${counted(cases.length, "case")}`, "")] : [];
  $("case").replaceChildren(
    ...all,
    ...cases.map((k) => new Option(`case ${k + 1} of ${graph.cases}`, k)),
  );
  Object.assign($("case"), {
    value: caseShown() ?? "",
    hidden: !cases.length,
    disabled: cases.length === 1,
  });
}

$("case").onchange = ({ target }) => {
  place.case = target.value ? Number(target.value) : null;
  go(place.position, place.chosen);
};
$("slider").oninput = ({ target }) => stepTo(target.valueAsNumber);

const commands = [
  ["first", "Home", () => stepTo(0)],
  ["previous", "ArrowLeft", () => stepTo(place.position - 1)],
  ["next", "ArrowRight", () => stepTo((place.position + 1) % (place.view.steps.length + 1))],
  ["turn", "b", () => stepTo(place.view.turn)],
  ["last", "End", () => stepTo(place.view.steps.length)],
  ["zoom-in", "+", () => zoom(1.25)],
  ["zoom-out", "-", () => zoom(0.8)],
  ["fit", "0", () => fit()],
  [null, "/", () => $("search").focus()],
  [null, "Escape", () => place.view.parent !== null && show(views[place.view.parent])],
];
for (const [id, , command] of commands) if (id) $(id).onclick = command;
document.onkeydown = (event) => {
  const command = commands.find(([, key]) => key === event.key);
  const isForField =
    event.target.matches("input:not(#slider)") ||
    (event.target === $("case") && event.key === "End");
  if (!command || isForField || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  command[2]();
};

// The page opens where a nan or inf began, if one did: in the view that shows that most closely.
function start() {
  show(views[0]);
  const marked = views.flatMap((view) =>
    view.boxes
      .map((box, b) => ({ view, box: b, node: graph.faulty }))
      .filter(({ box }) => "fault" in view.boxes[box].lines),
  );
  const closest = marked.find(({ view, box }) => view.boxes[box].opens === null) ?? marked.at(-1);
  if (!closest) return;
  if (graph.case[graph.faulty] >= 0) place.case = graph.case[graph.faulty];
  jumpTo(closest);
}

// Text cannot be measured until the page has a size, which in a notebook may come late.
new ResizeObserver(() => {
  if (!$("stage").clientWidth || !$("stage").clientHeight) return;
  if (!place.view) return start();
  if (camera.isPlacedByHand) return;
  if (bestLayout(place.view) !== layoutShown) {
    lay(place.view);
    refresh(document.activeElement);
  }
  frame();
}).observe($("stage"));
