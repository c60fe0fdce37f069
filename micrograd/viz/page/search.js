// Find a box or a node by its name, however that is punctuated: layers[0].b, or layers.0.b.

const plain = (name) =>
  ` ${name
    .toLowerCase()
    .replace(/[\s.[\]›]+/g, " ")
    .trim()} `;

// How well a name fits: all of it, its end, whole words of it, any part of it, or (-1) not at all.
function fitness(name, wanted) {
  return [
    name === wanted,
    name.endsWith(wanted),
    name.includes(wanted),
    name.includes(wanted.trim()),
  ].indexOf(true);
}

function find(text) {
  const wanted = plain(text),
    found = [];
  if (!wanted.trim()) return found;
  const ofNames = graph.names.map((name) => fitness(plain(name), wanted));
  for (const view of new Set([place.view, ...views])) {
    view.boxes.forEach((box, b) => {
      const own = [box.name, box.label, box.lines.about ?? ""].map((name) => ({
        rank: fitness(plain(name), wanted),
      }));
      const within = box.nodes.map((node) => ({ rank: ofNames[graph.name[node]], node }));
      const [best] = [...own, ...within]
        .filter(({ rank }) => rank >= 0)
        .sort((a, b) => a.rank - b.rank);
      if (best) found.push({ ...best, view, box: b });
    });
  }
  // A weight is best seen in its own neuron: the smallest box first, and then the smallest view.
  const size = ({ view, box, node }) =>
    node === undefined ? 0 : view.boxes[box].count + view.boxes.length / 1000;
  found.sort((a, b) => a.rank - b.rank || size(a) - size(b));
  // In `model.layers[0]`, the first word is the reader's own variable.
  const afterVariable = text.match(/^\s*\w+\.(.+)/)?.[1];
  return found.length || !afterVariable || /^\d/.test(afterVariable) ? found : find(afterVariable);
}

let matches = [],
  match = -1;

$("search").oninput = () => {
  matches = find($("search").value);
  match = -1;
  $("matches").textContent = $("search").value.trim() && `${matches.length} found`;
};

$("search").onkeydown = (event) => {
  if (event.key === "Escape") $("search").blur();
  if (event.key !== "Enter" || !matches.length) return;
  match = (match + 1) % matches.length;
  if (matchMedia("(pointer: coarse)").matches) $("search").blur(); // or the keyboard would hide it
  jumpTo(matches[match]);
  $("matches").textContent = `${match + 1} of ${matches.length}`;
};
