// Brings to life whichever parts the page has.

// Draws at once, and again when the box changes its size.
function keepDrawn(box, draw) {
  if (box) new ResizeObserver(() => draw(box)).observe(box);
}

async function startLineage(elements) {
  const inspector = new Inspector();
  const graph = new Graph(byId("graph"), (lineage, node) => inspector.show(lineage, node));
  const lineage = await Lineage.read(elements[0]);
  graph.open(lineage);
  keepDrawn(graph.box, () => graph.draw());
  addEventListener("click", (event) => {
    const link = event.target.closest("[data-program]");
    if (!link) return;
    event.preventDefault();
    reveal(graph.lineage.named.get(link.dataset.program));
  });
  byId("cell")?.addEventListener("change", async ({ target }) => {
    graph.open(await Lineage.read(elements[target.selectedIndex]));
  });

  function reveal(node) {
    graph.select(node);
    graph.box.focus({ preventScroll: true });
    byId("lineage").scrollIntoView({ block: "nearest" });
  }

  keepDrawn(byId("progress"), (box) => drawProgress(box, lineage, reveal));
  keepDrawn(byId("usage"), (box) => drawUsage(box, lineage));
  byId("usage")?.after(html("p", { class: "legend" }, legendOf(lineage, lineage.samples)));
  const points = byId("forecasts") && (await unpack(byId("forecasts").dataset.points));
  keepDrawn(byId("forecasts"), (box) => drawForecasts(box, lineage, points, reveal));
}

// A study has hundreds of programs, so each is coloured when it is opened.
for (const code of document.querySelectorAll("pre.python")) {
  const paint = () => colour(code, code.textContent, PYTHON);
  code.closest("details").addEventListener("toggle", paint, { once: true });
}

byId("sieve")?.addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const summary of document.querySelectorAll(".cell summary")) {
    const own = summary.textContent.toLowerCase();
    summary.parentElement.hidden = !words.every((word) => own.includes(word));
  }
});

const lineages = document.querySelectorAll(".lineage");
if (lineages.length) await startLineage(lineages);
