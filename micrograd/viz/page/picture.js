// Put a view's layout on the stage, and write the numbers and colours into it.
// Graphviz left room for them: box i is the element b{i}, and link i is l{i}.

// Each view was laid out twice, across and down. This is the one that suits the stage.
function bestLayout(view) {
  const [across, down] = view.layouts.map((i) => {
    const [, width, height] = layouts[i].match(/width="(\d+)pt" height="(\d+)pt"/);
    return zoomToFit((width * 4) / 3, (height * 4) / 3);
  });
  return view.layouts[down > 1.15 * across ? 1 : 0];
}

let layoutShown = null;

function lay(view) {
  layoutShown = bestLayout(view);
  $("sheet").innerHTML = layouts[layoutShown]; // written by Graphviz, which escapes its text
  view.boxes.forEach((box, b) => {
    const element = $(`b${b}`),
      { x, width } = element.getBBox(),
      uses = Object.keys(box.lines);
    element.querySelectorAll("text").forEach((text, line) => {
      text.classList.add(uses[line]);
      centre(text, x + width / 2, box.role === "constant" ? Infinity : width - 8);
    });
    element.classList.toggle("opens", box.opens !== null);
    element.setAttribute("tabindex", box.role === "constant" ? -1 : 0);
    element.onclick = () => (box.opens === null ? choose(b) : enter(b));
    element.onkeydown = (event) => event.key === "Enter" && element.onclick();
  });
  for (const text of $("sheet").querySelectorAll(".edge text")) {
    const { x, width } = text.getBBox();
    centre(text, x + width / 2, width + 8);
  }
}

function centre(text, x, room) {
  text.setAttribute("x", x);
  text.setAttribute("text-anchor", "middle");
  text.room = room;
}

// A long number is squeezed, so that it stays in its box.
function write(text, words) {
  if (text.written === words) return;
  text.written = text.textContent = words;
  text.removeAttribute("textLength");
  if (text.getComputedTextLength() <= text.room) return;
  text.setAttribute("textLength", text.room);
  text.setAttribute("lengthAdjust", "spacingAndGlyphs");
}

function paint(state) {
  const { boxes, links } = place.view;
  const scale = largest(
    boxes
      .filter((box) => box.role !== "constant")
      .flatMap(nodesOf)
      .map(gradOf),
  );
  boxes.forEach((box, b) => paintBox(box, b, state, scale));
  links.forEach((link, l) => paintLink(link, l, state, scale));
}

function paintBox(box, b, state, scale) {
  const element = $(`b${b}`),
    nodes = nodesOf(box),
    shown = caseShown();
  const values = nodes.map((node) => graph.value[node]);
  const isReached = !state.step || state.reached.has(b),
    grads = isReached ? nodes.map(state.grad) : [];
  const lines = { ...box.lines, value: `value ${span(values)}`, grad: `grad ${span(grads)}` };
  if (box.role === "constant" && lines.title.includes("…")) lines.title = span(values);
  if (shown !== null) {
    lines.about = lines.about?.replace(/[\d,]+ cases$/, `case ${shown + 1}`);
    lines.share = `this case: ${span(nodes.map((node) => state.shares.get(node) ?? 0))}`;
  }
  for (const text of element.querySelectorAll("text")) write(text, lines[text.classList[0]]);
  element.style.setProperty("--fill", tint(grads, 0.55 * strength(grads, scale)));
  element.classList.toggle("no-value", !state.computed.has(b));
  element.classList.toggle("no-grad", !isReached);
  element.classList.toggle("current", !!state.step?.boxes.includes(b));
  element.classList.toggle("chosen", place.chosen?.box === b);
  element.classList.toggle("faulty", "fault" in lines && isStillFaulty() && inCase()(graph.faulty));
}

function paintLink(link, l, state, scale) {
  const element = $(`l${l}`),
    edges = edgesOf(link),
    isConstant = place.view.boxes[link.source].role === "constant";
  const slopes = new Set(edges.map((edge) => graph.slope[edge]));
  const isUsed = !isConstant && (!state.step || state.used.has(l));
  const flows = isUsed ? edges.map((edge) => flow(edge) ?? 0) : [],
    size = strength(flows, scale);
  element.style.setProperty(
    "--stroke",
    flows.some((x) => x !== 0) ? tint(flows, 0.55 + 0.45 * size) : "var(--rule)",
  );
  element.style.setProperty("--width", 1 + 1.4 * size);
  element.classList.toggle("unused", !isUsed);
  element.classList.toggle("closed", isUsed && slopes.size === 1 && slopes.has(null));
  element.classList.toggle("current", !!state.step?.links.includes(l));
  const label = element.querySelector("text"),
    [slope] = slopes;
  if (!label) return;
  if (slopes.size !== 1) write(label, "");
  else if (slope === null)
    write(label, graph.opaque.has(graph.reader[edges[0]]) ? "slope ?" : "closed");
  else write(label, `slope ${number(slope, 3)}${link.repeats}`);
}
