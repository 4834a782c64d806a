// Every series is one SVG path, so that thousands of samples cost no more elements than ten.

const MARGIN = { left: 68, right: 14, top: 22, bottom: 34 };
const FAILED_BAND = 16;
const REACH = 14;

const path = (kind, pieces, more = {}) => svg("path", { class: kind, d: pieces.join(""), ...more });
const text = (x, y, words, anchor = "middle", kind = "") =>
  svg("text", { x, y, "text-anchor": anchor, class: kind }, words);

function scale(low, high, from, to) {
  // Halving first keeps the span of two huge scores finite.
  const span = high / 2 - low / 2;
  return (value) => from + (to - from) * (span ? (value / 2 - low / 2) / span : 0.5);
}

function ticks(low, high, wanted, smallest = 0) {
  const rough = Math.max(high / wanted - low / wanted, smallest);
  if (!(rough > 1e-12 * Math.abs(low))) return [low];
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.8);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
}

// A few wild scores would flatten all the rest, so the range leaves them out.
function usualRange(scores, kept) {
  const sorted = Float64Array.from(scores).sort();
  const at = (share) => sorted[Math.round(share * (sorted.length - 1))];
  const floor = Math.max(at(0), at(0.25) - 1.5 * (at(1) - at(0.25)));
  const ends = Float64Array.from([...(sorted.length ? [floor, at(1)] : []), ...kept]).sort();
  if (!ends.length) return [0, 1];
  // Those left out are drawn at the lower edge, clear of all that is kept.
  const room = at(0) < ends[0] ? ends.at(-1) / 10 - ends[0] / 10 : 0;
  return [Math.max(ends[0] - room, -Number.MAX_VALUE), ends.at(-1)];
}

// A chart's frame. Its marks are {node, x, y, shape}, and can be hovered and clicked.
class Plot {
  constructor(box, { withFailed = false } = {}) {
    this.width = box.clientWidth;
    this.left = MARGIN.left;
    this.right = this.width - MARGIN.right;
    this.top = MARGIN.top;
    this.base = box.clientHeight - MARGIN.bottom;
    this.bottom = this.base - 6 - (withFailed ? FAILED_BAND : 0);
    this.failed = this.base - 6;
    this.marks = [];
    this.root = svg("svg", { "aria-hidden": true });
    box.replaceChildren(this.root);
    if (withFailed) this.add(text(this.left - 8, this.failed + 4, "no score", "end"));
  }

  add(...children) {
    filled(this.root, {}, children);
  }

  // Ticks are pairs of a position and a label.
  axes(across, up, title) {
    const lines = up.map(([y]) => `M${this.left} ${y}H${this.right}`);
    this.add(
      path("grid", [...lines, `M${this.left} ${this.base}H${this.right}`]),
      up.map(([y, label]) => text(this.left - 8, y + 4, label, "end")),
      across.map(([x, label]) => text(x, this.base + 15, label)),
      text((this.left + this.right) / 2, this.base + 31, title),
    );
  }

  stepTicks(last, x) {
    return ticks(0, last, this.width / 110, 1).map((step) => [x(step), String(step)]);
  }

  scatter(marks, lineage, size, kind = "") {
    const arm = Math.max(2, size / 2 - 0.5);
    const shapes = {
      dot: [size, ({ x, y }) => `M${x} ${y}h0`],
      below: [1.5, ({ x, y }) => `M${x - 2} ${y - 2}h4l-2 4z`],
      dropped: [1, ({ x, y }) => `M${x} ${y - 1.5}v3`],
      failed: [1.5, ({ x, y }) => `M${x - arm} ${y - arm}L${x + arm} ${y + arm}` +
        `M${x - arm} ${y + arm}L${x + arm} ${y - arm}`],
    };
    for (const [operator, colourName] of lineage.colours) {
      for (const [shape, [width, draw]] of Object.entries(shapes)) {
        const own = marks.filter((mark) => mark.node.operator === operator && mark.shape === shape);
        if (own.length) {
          this.add(path(`${colourName} ${kind}`, own.map(draw), { "stroke-width": width }));
        }
      }
    }
    this.marks = this.marks.concat(marks);
  }

  label(mark, words) {
    const isLeft = mark.x < this.width / 2;
    const y = mark.y < this.top + 6 ? mark.y + 4 : mark.y - 7;
    return text(mark.x + (isLeft ? 11 : -11), y, words, isLeft ? "start" : "end", "label");
  }

  place(event) {
    const { left, top } = this.root.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  nearest(event) {
    const { x, y } = this.place(event);
    let found = null;
    let distance = REACH;
    for (const mark of this.marks) {
      const own = Math.hypot(mark.x - x, mark.y - y);
      if (own <= distance) [found, distance] = [mark, own];
    }
    return found;
  }

  respond(choose) {
    const tip = svg("g", {});
    this.add(tip);
    this.root.onpointerleave = () => tip.replaceChildren();
    this.root.onpointermove = (event) => {
      const mark = this.nearest(event);
      this.root.style.cursor = mark ? "pointer" : "";
      const said = mark && `${nameOf(mark.node)}, ${mark.node.operator}: ${outcomeOf(mark.node)}`;
      tip.replaceChildren(...(mark ? [ring(mark, 5), this.label(mark, said)] : []));
    };
    this.root.onclick = (event) => {
      const mark = this.nearest(event);
      if (mark) choose(mark.node);
    };
  }

  // Where a score goes, on a scale that starts at `low`.
  mark(node, x, y, low) {
    const mark = { node, x, y: this.failed, shape: node.dropped ? "dropped" : "failed" };
    if (node.score === null) return mark;
    return { node, x, y: y(Math.max(node.score, low)), shape: node.score < low ? "below" : "dot" };
  }
}

const ring = ({ x, y }, r) => svg("circle", { class: "ring", cx: x, cy: y, r });
const scoresOf = (nodes) => nodes.map((node) => node.score).filter((score) => score !== null);
const dotSize = (number) => Math.max(3, Math.min(9, 70 / Math.sqrt(number)));

function legendOf(lineage, nodes) {
  const used = new Set(nodes.map((node) => node.operator));
  return [...lineage.colours]
    .filter(([name]) => used.has(name))
    .map(([name, kind]) => {
      const meaning = lineage.meanings.get(name) ?? "your own";
      return html("span", {}, html("b", { class: kind }, `● ${name}`), ` ${meaning}`);
    });
}

function drawProgress(box, lineage, choose) {
  const { samples } = lineage;
  const scores = scoresOf(samples);
  const seed = lineage.nodes[0].score;
  const plot = new Plot(box, { withFailed: scores.length < samples.length });
  const [low, high] = usualRange(scores, seed === null ? [] : [seed]);
  const last = Math.max(samples.at(-1)?.step ?? 0, 1);
  const x = scale(0, last, plot.left + 6, plot.right);
  const y = scale(low, high, plot.bottom, plot.top);
  const up = scores.length || seed !== null ? ticks(low, high, 5) : [];
  plot.axes(plot.stepTicks(last, x), up.map((at) => [y(at), figure(at)]), "Step");
  const marks = samples.map((node) => plot.mark(node, x(node.step), y, low));
  plot.scatter(marks, lineage, Math.min(6, dotSize(samples.length)), "faint");
  if (seed !== null) {
    plot.add(path("reference", [`M${plot.left} ${y(seed)}H${plot.right}`]));
    plot.add(text(plot.right, y(seed) - 5, `seed ${figure(seed)}`, "end", "label"));
  }
  for (const step of lineage.forks) {
    plot.add(path("reference", [`M${x(step)} ${plot.top}V${plot.base}`]));
    plot.add(text(x(step) + 4, plot.bottom - 4, "fork", "start", "label"));
  }
  const records = marks.filter((mark) => mark.node.isRecord);
  if (records.length) {
    const line = records.map((mark, n) => (n ? `H${mark.x}V${mark.y}` : `M${mark.x} ${mark.y}`));
    const best = records.at(-1);
    plot.add(path("best", [...line, `H${plot.right}`]), ring(best, 4));
    if (seed === null || Math.abs(best.y - y(seed)) > 12) {
      plot.add(text(plot.right, best.y - 6, `best ${figure(best.node.score)}`, "end", "label"));
    }
  }
  plot.respond(choose);
}

function drawUsage(box, lineage) {
  const { samples } = lineage;
  const plot = new Plot(box);
  const size = Math.max(1, Math.ceil(samples.length / 20));
  const x = scale(0, Math.max(samples.length, 1), plot.left, plot.right);
  const y = scale(0, 1, plot.base, plot.top);
  const up = [0, 50, 100].map((percent) => [y(percent / 100), `${percent}%`]);
  plot.axes(plot.stepTicks(samples.length, x), up, "Step");
  for (let start = 0; start < samples.length; start += size) {
    const part = samples.slice(start, start + size);
    let below = 0;
    for (const [operator, kind] of lineage.colours) {
      const share = part.filter((node) => node.operator === operator).length / part.length;
      const right = x(start + part.length) - 1;
      const bar = `M${x(start)} ${y(below)}V${y(below + share)}H${right}V${y(below)}z`;
      if (share) plot.add(path(`area ${kind}`, [bar]));
      below += share;
    }
  }
}

function drawForecasts(box, lineage, points, choose) {
  const plot = new Plot(box);
  const nodes = points.map(([id]) => lineage.named.get(id));
  const predicted = points.map(([, score]) => score);
  const [first, last] = usualRange([], predicted);
  const [low, high] = usualRange(scoresOf(nodes), [first, last]);
  const x = scale(first, last, plot.left + 6, plot.right - 6);
  const y = scale(low, high, plot.bottom, plot.top);
  plot.axes(
    ticks(first, last, plot.width / 130).map((at) => [x(at), figure(at)]),
    ticks(low, high, 5).map((at) => [y(at), figure(at)]),
    "Predicted score",
  );
  plot.add(text(plot.left - 8, 10, "Actual", "end"));
  plot.add(path("reference", [`M${x(first)} ${y(first)}L${x(last)} ${y(last)}`]));
  const marks = nodes.map((node, n) => plot.mark(node, x(predicted[n]), y, low));
  plot.scatter(marks, lineage, Math.min(6, dotSize(nodes.length)), "faint");
  plot.respond(choose);
}
