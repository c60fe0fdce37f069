// Gradient descent on the weights, and the curve of the cost.

const RUN = 100; // steps that one press of Run takes
let costs = [cost()],
  lastStep = null,
  timer = null;

function descend(rate) {
  const before = cost(),
    weights = [...graph.weights];
  const predicted = -rate * sum(weights.map((node) => gradOf(node) ** 2));
  setLeaves(weights.map((node) => [node, graph.value[node] - rate * gradOf(node)]));
  return { predicted, real: cost() - before };
}

// The largest of some round rates at which the first steps do at least half of what they promise.
function safeRate() {
  const start = valuesOf(graph.weights);
  const isSafe = (rate) => {
    const holds = [1, 2, 3].every(() => {
      const { predicted, real } = descend(rate);
      return real <= predicted / 2;
    });
    setLeaves(start);
    return holds;
  };
  return [0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8].find(isSafe) ?? 0.01;
}

function refuse(why) {
  $("trouble").textContent = why;
  return false;
}

// Take a step, unless it cannot be taken or would lose the numbers. Return whether it was.
function takeStep() {
  const rate = $("rate").valueAsNumber,
    start = valuesOf(graph.weights);
  if (!(rate > 0)) return refuse("The rate must be a number above 0.");
  if (!start.length) return refuse("Nothing to train: pick a leaf, and tick “train”.");
  const isSound = () => [cost(), ...start.map(([node]) => gradOf(node))].every(Number.isFinite);
  if (!isSound()) return refuse("Mend the nan or inf first.");
  const step = descend(rate);
  if (!isSound()) {
    setLeaves(start);
    return refuse("The next step gives nan or inf. Try a lower rate.");
  }
  costs.push(cost());
  lastStep = step;
  dropLeaf();
  $("trouble").textContent = "";
  refresh();
  return true;
}

function run(steps) {
  clearTimeout(timer);
  timer = steps && takeStep() ? setTimeout(run, 50, steps - 1) : null;
  $("run").textContent = timer ? "Stop" : "Run";
}

function forgetDescent() {
  run(0);
  costs = [cost()];
  $("trouble").textContent = "";
  lastStep = null;
}

function reset() {
  setLeaves(original);
  dropLeaf();
  forgetDescent();
  refresh();
}

function setTrained(node, isTrained) {
  graph.weights[isTrained ? "add" : "delete"](node);
  showCost();
}

function showCost() {
  const weights = [...graph.weights],
    names = weights.length <= 3 && weights.map(nameOf).join(", ");
  $("cost").textContent =
    `${graph.cost}: ${costs.length > 1 ? `${number(costs[0])} → ` : ""}${number(cost())}`;
  $("trained").textContent = lastStep
    ? `step ${costs.length - 1}: predicted ${signed(lastStep.predicted)}, real ${signed(lastStep.real)}`
    : `Descend moves ${names && names.length < 20 ? names : counted(weights.length, "weight")}`;
  const top = greatest(costs),
    bottom = Math.min(0, least(costs)),
    steps = Math.max(20, costs.length - 1);
  const points = costs.map(
    (c, i) => `${(100 * i) / steps},${(100 * (top - c)) / (top - bottom || 1)}`,
  );
  $("curve").setAttribute("points", costs.length > 1 ? points.join(" ") : "");
}

$("descent").hidden = !isLive;
$("still").hidden = isLive;
$("still").textContent = `Numbers cannot be changed on this page, because ${graph.whyStill}.`;
if (isLive) $("rate").value = safeRate();
$("descend").onclick = () => {
  run(0);
  takeStep();
};
$("run").onclick = () => run(timer ? 0 : RUN);
$("reset").onclick = reset;
