// The panel under the picture: the working of one step, or the numbers of the box that was chosen.

const MOST_ROWS = 100;
const HEADS = [
  "to",
  "incoming gradient",
  "× slope",
  "= passed back",
  "+ sum so far",
  "= running sum",
];

function tell(say, heads = [], rows = []) {
  $("say").textContent = say;
  $("prediction").hidden = true;
  const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  $("work").replaceChildren(
    ...(rows.length ? [line("th", heads), ...rows.map((row) => line("td", row))] : []),
  );
}

// Inside a neuron, its path goes without saying.
function shortName(node, ofCase = node) {
  const name = nameOf(node),
    prefix = place.view.name;
  const short =
    prefix && name.startsWith(prefix) ? name.slice(prefix.length).replace(/^(\.| › )/, "") : name;
  return caseShown() === null && graph.case[ofCase] >= 0
    ? `${short}, case ${graph.case[ofCase] + 1}`
    : short;
}

function tellStep({ step, rows }) {
  const { boxes, links, notes } = place.view;
  if (!step) {
    tell(
      isLive
        ? "Step through both passes, or pick an input or a weight and change it."
        : "Step through both passes, or pick a box.",
    );
    const opens = boxes.some((box) => box.opens !== null) ? ["An underlined box opens."] : [];
    $("notes").textContent = [...opens, ...notes].join(" ");
  } else if (step.box !== undefined) {
    tell(computes(boxes[step.box]));
  } else if (step.link !== undefined) {
    const link = links[step.link],
      [source, target] = step.boxes.map((b) => boxes[b].lines.title);
    const count = link.count > link.edges.length ? link.count : rows.length,
      listed = rows.slice(-MOST_ROWS);
    const along = count > 1 ? `, along ${counted(count, "edge")}` : "",
      some = count > listed.length ? `. ${listed.length} of them` : "";
    tell(`From “${target}” back to “${source}”${along}${some}:`, HEADS, listed.map(working));
  } else {
    tell(step.phase === "forward" ? "Start from the numbers that are given." : seeding());
  }
}

function computes(box) {
  const nodes = nodesOf(box),
    [node] = nodes,
    { title } = box.lines;
  if (box.role === "rest") return `Compute the ${title}.`;
  const values = span(nodes.map((n) => graph.value[n]));
  if (box.role !== "node" || nodes.length !== 1 || kindOf(node).arity > 7)
    return `“${title}” gives ${values}`;
  const name = title.includes(" = ") ? `${title.split(" = ")[0]} = ` : "";
  return `${name}${applied(kindOf(node).op, inputValues(node))} = ${values}`;
}

function seeding() {
  const others = caseShown() !== null && place.view.boxes.some((box) => "share" in box.lines);
  const start =
    place.view.parent !== null
      ? "Start with the gradients from outside this view. An input may have some from other readers."
      : `Start at the ${graph.roots.length > 1 ? "outputs" : "result"}, with a gradient of 1.`;
  return others
    ? `${start} A weight starts with what the other cases have passed back to it.`
    : start;
}

function working({ edge, before, after }) {
  const reader = graph.reader[edge],
    or = (x, word) => (x === null ? word : number(x));
  const slope = or(graph.slope[edge], graph.opaque.has(reader) ? "unknown" : "closed");
  const name = shortName(graph.input[edge], graph.case[reader] < 0 ? graph.input[edge] : reader);
  return [
    name,
    or(graph.grad[reader], "none"),
    slope,
    or(flow(edge), "nothing"),
    number(before),
    number(after),
  ];
}

// The chosen box. Its cells are kept while numbers change, so that a field keeps the focus.

let cells = [];

function tellBox({ box: b, node: found }) {
  const box = place.view.boxes[b],
    all = nodesOf(box),
    count = box.count > box.nodes.length ? box.count : all.length;
  const nodes = [...new Set(all.includes(found) ? [found, ...all] : all)].slice(0, MOST_ROWS);
  const canChange = nodes.some((node) => graph.leaves.has(node));
  const say = [
    box.label || box.name,
    count > nodes.length && `${nodes.length} of ${count.toLocaleString("en")}`,
    "share" in box.lines && "each grad is a sum over all the cases",
    ["call", "rest"].includes(box.role) &&
      box.opens === null &&
      "the page has no room for its inside: call explore on a Value from this part",
  ];
  cells = nodes.map((node) =>
    graph.leaves.has(node) ? leafCells(node) : { node, value: make("span"), grad: make("span") },
  );
  const rows = cells.map(({ node, value, grad, slider, learns }) => [
    shortName(node),
    value,
    grad,
    ...(slider ? [slider, learns] : []),
  ]);
  tell(
    say.filter(Boolean).join(" · "),
    ["", "value", "grad", ...(canChange ? ["", "train"] : [])],
    rows,
  );
  $("prediction").hidden = !canChange;
  dropLeaf();
}

function leafCells(node) {
  const ariaLabel = `The value of ${nameOf(node)}`;
  const oninput = ({ target }) => Number.isFinite(target.valueAsNumber) && nudge(node, target);
  const onchange = ({ target }) => setTrained(node, target.checked);
  return {
    node,
    value: make("input", { type: "number", step: "any", ariaLabel, oninput }),
    grad: make("span"),
    slider: make("input", { type: "range", min: 0, max: 0, step: "any", ariaLabel, oninput }),
    learns: make("input", {
      type: "checkbox",
      checked: graph.weights.has(node),
      ariaLabel: `Train ${nameOf(node)}`,
      onchange,
    }),
  };
}

function refreshCells(edited) {
  for (const { node, value, grad, slider } of cells) {
    const x = graph.value[node];
    grad.textContent = number(gradOf(node), 8);
    if (!slider) value.textContent = number(x, 8);
    else if (value !== edited) {
      value.value = Number.isFinite(x) ? number(x, 8) : "";
      value.placeholder = number(x);
    }
    if (slider && slider !== edited) {
      const middle = Number.isFinite(x) ? x : 0,
        reach = Math.max(1, Math.abs(middle));
      Object.assign(slider, { min: middle - reach, max: middle + reach, value: middle });
    }
  }
}

// A gradient is a prediction. It is tested from where the leaf stood when the reader took it up.

let taken = null;

function dropLeaf() {
  taken = null;
  $("prediction").textContent =
    "Type a value or drag the slider, to test what the gradient predicts.";
}

function nudge(node, field) {
  if (taken?.node !== node)
    taken = { node, value: graph.value[node], grad: gradOf(node), cost: cost() };
  const now =
    field.type === "range" ? Number(field.valueAsNumber.toPrecision(4)) : field.valueAsNumber;
  setLeaves([[node, now]]);
  forgetDescent();
  refresh(field);
  const step = now - taken.value,
    predicted = taken.grad * step,
    real = cost() - taken.cost;
  const rounding = 1e-12 * Math.abs(taken.cost),
    isFar = Math.abs(real - predicted) > Math.abs(predicted) / 4 + rounding;
  if (!Number.isFinite(predicted + taken.cost)) return dropLeaf();
  $("prediction").replaceChildren(
    `Change in ${graph.cost}: predicted grad × step = ${number(taken.grad)} × ${bracketed(step)} = `,
    make("b", { id: "predicted" }, signed(predicted)),
    ", real ",
    make("b", { id: "real" }, signed(real)),
    isFar ? ". It holds only for small steps." : "",
  );
}
