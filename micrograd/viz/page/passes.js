// The forward and backward passes over one view, as steps, and how things stand after each.

// Where the reader is. A `position` past the last step shows the finished picture.
const place = { view: null, position: 0, case: null, chosen: null };

// The case of a batch that the view shows, or null for all of them.
function caseShown() {
  const { cases } = place.view;
  return cases.length === 1 ? cases[0] : cases.includes(place.case) ? place.case : null;
}

function inCase() {
  const shown = caseShown();
  return (node) => shown === null || graph.case[node] < 0 || graph.case[node] === shown;
}

const isGiven = (box) => box.role === "leaves" || box.role === "constant";
const nodesOf = (box) => box.nodes.filter(inCase());

function edgesOf(link) {
  const isShown = inCase();
  return link.edges.filter((edge) => isShown(graph.reader[edge]) && isShown(graph.input[edge]));
}

// Forward there is a step for each box, and backward one for each link.
function stepsOf({ boxes, links }) {
  const all = (items) => [...items.keys()];
  const into = (b) => all(links).filter((l) => links[l].target === b);
  // Links are taken last box first, so that a gradient is complete before it is passed on.
  const back = all(boxes)
    .reverse()
    .flatMap(into)
    .filter((l) => boxes[links[l].source].role !== "constant");
  return [
    { phase: "forward", boxes: all(boxes).filter((b) => isGiven(boxes[b])), links: [] },
    ...all(boxes)
      .filter((b) => !isGiven(boxes[b]))
      .map((b) => ({ phase: "forward", boxes: [b], links: into(b), box: b })),
    { phase: "backward", boxes: [], links: [] },
    ...back.map((l) => ({
      phase: "backward",
      boxes: [links[l].source, links[l].target],
      links: [l],
      link: l,
    })),
  ];
}

const addTo = (sums, key, x) => sums.set(key, (sums.get(key) ?? 0) + x);

// The part of each gradient that does not come along the view's links.
function fromElsewhere({ boxes, links }) {
  const along = new Map(),
    size = new Map(),
    sums = new Map();
  for (const edge of links.flatMap(edgesOf)) {
    addTo(along, graph.input[edge], flow(edge) ?? 0);
    addTo(size, graph.input[edge], Math.abs(flow(edge) ?? 0));
  }
  for (const node of new Set([...boxes.flatMap(nodesOf), ...along.keys()])) {
    const rest = gradOf(node) - (along.get(node) ?? 0);
    const isRounding = !(Math.abs(rest) > 1e-12 * size.get(node));
    if (along.has(node) ? !isRounding : rest !== 0) sums.set(node, rest);
  }
  return sums;
}

// Play the steps up to the reader's position.
function replay() {
  const { view, position } = place,
    shown = caseShown();
  const state = {
    step: view.steps[position],
    computed: new Set(), // boxes that have their values
    reached: new Set(), // boxes that a gradient has come to
    used: new Set(), // links that it has come along
    sums: new Map(), // each node's gradient so far
    shares: new Map(), // how much of that is from the case that is shown
    rows: [], // the working of the last step
  };
  for (const step of view.steps.slice(0, position + 1)) {
    if (step.phase === "forward") {
      step.boxes.forEach((b) => state.computed.add(b));
    } else if (step.link === undefined) {
      state.sums = fromElsewhere(view);
      view.boxes.forEach((box, b) => {
        const isSample = view.links.some(
          (link) => link.source === b && link.count > link.edges.length,
        );
        const isSeeded =
          box.role !== "constant" && nodesOf(box).some((node) => state.sums.has(node));
        if (isSeeded && !isSample) state.reached.add(b);
      });
    } else {
      state.used.add(step.link);
      state.reached.add(step.boxes[0]);
      for (const edge of edgesOf(view.links[step.link])) {
        const node = graph.input[edge],
          before = state.sums.get(node) ?? 0;
        addTo(state.sums, node, flow(edge) ?? 0);
        if (graph.case[graph.reader[edge]] === shown) addTo(state.shares, node, flow(edge) ?? 0);
        if (step === state.step) state.rows.push({ edge, before, after: state.sums.get(node) });
      }
    }
  }
  state.grad = state.step ? (node) => state.sums.get(node) ?? 0 : gradOf;
  return state;
}
