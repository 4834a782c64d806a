// The lineage graph: which programs it shows, which one is selected, and how to move about.

const FEWEST_SHOWN = 8;
const CROWDED = 400;

class Graph {
  constructor(box, onSelect) {
    this.box = box;
    this.onSelect = onSelect;
    this.filter = byId("filter");
    this.filter.onchange = () => this.refilter();
    byId("zoom-in").onclick = () => this.zoom(0.5);
    byId("zoom-out").onclick = () => this.zoom(2);
    byId("to-winner").onclick = () => this.select(this.lineage.winner);
    byId("find").oninput = ({ target }) => this.find(target.value.trim().toLowerCase());
    box.onkeydown = (event) => this.press(event);
    box.onpointerdown = (event) => this.brush(event);
  }

  open(lineage) {
    this.lineage = lineage;
    this.selected = lineage.winner ?? lineage.samples[0] ?? lineage.nodes[0];
    this.filter.value = lineage.winner && lineage.nodes.length > CROWDED ? "ancestry" : "all";
    byId("to-winner").hidden = !lineage.winner;
    this.refilter();
    this.onSelect(lineage, this.selected);
  }

  refilter() {
    const { lineage } = this;
    const among = (node) => {
      const found = node ? lineage.ancestry(node) : new Set();
      return (other) => found.has(other);
    };
    const tests = {
      ancestry: among(lineage.winner),
      family: among(this.selected),
      all: () => true,
      records: (node) => node.isRecord,
      failed: (node) => node.score === null && !node.dropped,
    };
    this.listed = lineage.nodes.filter(tests[this.filter.value]);
    this.show(0, this.listed.length);
  }

  // Of the listed programs, `size` from `start` on.
  show(start, size) {
    this.size = Math.min(Math.max(Math.round(size), FEWEST_SHOWN), this.listed.length);
    this.start = Math.max(0, Math.min(Math.round(start), this.listed.length - this.size));
    this.draw();
  }

  zoom(factor) {
    const place = this.listed.indexOf(this.selected);
    const isShown = place >= this.start && place < this.start + this.size;
    const size = Math.max(this.size * factor, FEWEST_SHOWN);
    this.show((isShown ? place : this.start + this.size / 2) - size / 2, size);
  }

  select(node) {
    if (!node) return;
    this.selected = node;
    if (!this.listed.includes(node)) {
      this.filter.value = "all";
      this.refilter();
    }
    const place = this.listed.indexOf(node);
    const isShown = place >= this.start && place < this.start + this.size;
    this.show(isShown ? this.start : place - this.size / 2, this.size);
    this.onSelect(this.lineage, node);
  }

  find(typed) {
    const matches = (node) => String(node.step) === typed || node.id.startsWith(typed);
    const found = typed && this.lineage.nodes.find(matches);
    byId("find").setCustomValidity(typed && !found ? "No such program." : "");
    this.select(found);
  }

  press(event) {
    const { selected, listed } = this;
    const higher = (a, b) => ((b.score ?? -Infinity) > (a.score ?? -Infinity) ? b : a);
    const children = selected.children.filter((child) => listed.includes(child));
    const moves = {
      ArrowLeft: () => this.select(listed.findLast((node) => node.step < selected.step)),
      ArrowRight: () => this.select(listed.find((node) => node.step > selected.step)),
      ArrowUp: () => this.select(children.reduce(higher, children[0])),
      ArrowDown: () => this.select(selected.parents[0]),
      Home: () => this.select(this.lineage.winner),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
    };
    if (moves[event.key] && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      moves[event.key]();
    }
  }

  brush(down) {
    if (down.button) return;
    const { plot } = this;
    const from = plot.place(down).x;
    const band = svg("rect", { class: "brush", y: plot.top, height: plot.base - plot.top });
    const ends = (event) => [from, plot.place(event).x].sort((a, b) => a - b);
    const dragging = new AbortController();
    const listen = (type, listener) => addEventListener(type, listener, { signal: dragging.signal });
    const stop = () => (dragging.abort(), band.remove());
    listen("pointermove", (event) => {
      const [left, right] = ends(event);
      if (right - left > REACH) plot.add(filled(band, { x: left, width: right - left }, []));
    });
    listen("pointercancel", stop);
    listen("pointerup", (event) => {
      stop();
      const [left, right] = ends(event);
      const place = scale(plot.left, plot.right, this.start, this.start + this.size);
      if (right - left > REACH) this.show(place(left), place(right) - place(left));
    });
  }

  draw() {
    const { lineage, selected } = this;
    const shown = this.listed.slice(this.start, this.start + this.size);
    const scores = [...new Set(scoresOf(shown))].sort((a, b) => a - b);
    const plot = new Plot(this.box, { withFailed: shown.some((node) => node.score === null) });
    const ranks = new Map(scores.map((score, rank) => [score, rank]));
    const x = scale(0, shown.length - 1, plot.left + 10, plot.right - 4);
    const y = scale(0, scores.length - 1, plot.bottom, plot.top);
    const height = (score) => y(ranks.get(score));
    const marks = shown.map((node, n) => plot.mark(node, x(n), height, -Infinity));
    plot.axes(
      spread(shown.length, plot.width / 90).map((n) => [x(n), nameOf(shown[n]).split(" ").at(-1)]),
      spread(scores.length, 5).map((rank) => [y(rank), figure(scores[rank])]),
      "Step",
    );

    const placed = new Map(marks.map((mark) => [mark.node, mark]));
    const kin = lineage.ancestry(selected);
    const edges = { edge: [], kin: [], direct: [] };
    for (const to of marks) {
      for (const from of to.node.parents.map((parent) => placed.get(parent)).filter(Boolean)) {
        const kind = to.node === selected ? "direct" : kin.has(to.node) ? "kin" : "edge";
        edges[kind].push(`M${from.x} ${from.y}Q${to.x} ${from.y} ${to.x} ${to.y}`);
      }
    }
    // Thousands of edges would only be a haze.
    const thin = { "stroke-width": Math.min(1, 300 / shown.length) };
    plot.add(path("edge", edges.edge, thin), path("kin", edges.kin), path("direct", edges.direct));
    const size = dotSize(shown.length);
    plot.scatter(marks.filter((mark) => !kin.has(mark.node)), lineage, size, "faint");
    plot.scatter(marks.filter((mark) => kin.has(mark.node)), lineage, Math.max(size, 6));
    const [winner, chosen] = [placed.get(lineage.winner), placed.get(selected)];
    if (chosen) plot.add(ring(chosen, 8));
    if (winner) plot.add(text(Math.min(winner.x, plot.right - 10), 9, "winner", "middle", "label"));
    plot.respond((node) => this.select(node));

    this.plot = plot;
    const [some, all] = [shown, lineage.nodes].map((nodes) => nodes.length.toLocaleString("en"));
    byId("shown").textContent = `Showing ${some} of ${all}.`;
    byId("legend").replaceChildren(...legendOf(lineage, shown));
  }
}

// About `wanted` places among `length`, with the first and the last.
function spread(length, wanted) {
  const number = Math.min(length, Math.max(2, Math.floor(wanted)));
  const place = (n) => Math.round((n * (length - 1)) / Math.max(number - 1, 1));
  return Array.from({ length: number }, (_, n) => place(n));
}
