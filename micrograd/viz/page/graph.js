// The graph's numbers, in the columns that table.py wrote, and the two passes that fill them in.
// Nodes are numbered inputs first. Edge e runs from node input[e] to node reader[e].
// A grad or a slope is null where nothing passes back, which differs from 0: 0 × inf is nan.

const { graph, views, layouts } = JSON.parse(document.getElementById("data").textContent);
const isLive = !graph.whyStill;

function fromGaps(gaps = []) {
  let last = 0;
  return gaps.map((gap) => (last += gap));
}

for (const column of ["case", "reader", "input", "leaves", "weights"])
  graph[column] = fromGaps(graph[column]);
for (const column of ["value", "grad", "slope"]) {
  graph[column] = (graph[column] ?? []).map((x) => (x === null ? x : Number(x)));
}
for (const set of ["leaves", "weights", "opaque"]) graph[set] = new Set(graph[set]);
for (const view of views) {
  for (const box of view.boxes) box.nodes = fromGaps(box.nodes);
  for (const link of view.links) link.edges = fromGaps(link.edges);
}

const edgesInto = graph.value.map(() => []);
graph.reader.forEach((node, edge) => edgesInto[node].push(edge));

const nameOf = (node) => graph.names[graph.name[node]];
const kindOf = (node) => graph.kinds[graph.kind[node]];
const gradOf = (node) => graph.grad[node] ?? 0;
const inputValues = (node) => edgesInto[node].map((edge) => graph.value[graph.input[edge]]);
const cost = () => sum(graph.roots.map((root) => graph.value[root]));

// What passes back along an edge: the chain rule.
function flow(edge) {
  const grad = graph.grad[graph.reader[edge]],
    slope = graph.slope[edge];
  return grad === null || slope === null ? null : grad * slope;
}

function forwardPass() {
  edgesInto.forEach((edges, node) => {
    const { recipe } = kindOf(node);
    if (!recipe) return;
    const slots = inputValues(node);
    for (const step of recipe.steps) {
      slots.push(
        Array.isArray(step) ? FORWARD[step[0]](step[1].map((i) => slots[i])) : Number(step),
      );
    }
    graph.value[node] = slots[recipe.value];
    edges.forEach((edge, i) => {
      const isClosed = recipe.slopes[i] === null || (recipe.gates && slots[recipe.gates[i]] === 0);
      graph.slope[edge] = isClosed ? null : slots[recipe.slopes[i]];
    });
  });
}

function backwardPass() {
  graph.grad = graph.value.map(() => null);
  for (const root of graph.roots) graph.grad[root] += 1;
  for (let node = edgesInto.length - 1; node >= 0; node--) {
    for (const edge of edgesInto[node]) {
      const passed = flow(edge);
      if (passed !== null) graph.grad[graph.input[edge]] += passed;
    }
  }
}

// Give some leaves new values, as [node, value] pairs, and bring all else up to date.
function setLeaves(changes) {
  for (const [node, value] of changes) graph.value[node] = value;
  forwardPass();
  backwardPass();
}

const valuesOf = (nodes) => [...nodes].map((node) => [node, graph.value[node]]);
const original = valuesOf(graph.leaves);
if (isLive) setLeaves([]);

// The node where a nan or inf began may have been mended since.
function isStillFaulty() {
  const node = graph.faulty;
  if (node === null) return false;
  const passed = edgesInto[node].flatMap((edge) => [flow(edge) ?? 0, gradOf(graph.input[edge])]);
  return ![graph.value[node], ...passed].every(Number.isFinite);
}
