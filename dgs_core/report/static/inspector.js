// All that is known of the selected program.

const TABS = { code: "Code", diff: "Diff", prompt: "Prompt", reply: "Reply", output: "Printed" };
const MOST_CHILDREN = 12;

const listOf = (parts) => parts.map((part, n) => [n ? ", " : "", part]);

class Inspector {
  tab = "code";

  async show(lineage, node) {
    this.node = node;
    const texts = await lineage.texts(node);
    // A later click may have overtaken this one.
    if (this.node !== node) return;
    byId("facts").replaceChildren(html("div", {}, factsOf(lineage, node, texts)));
    this.showTabs(texts ?? {});
  }

  showTabs(texts) {
    const names = Object.keys(TABS).filter((name) => texts[name]);
    const current = names.includes(this.tab) ? this.tab : names[0];
    const choose = (name) => {
      this.tab = name;
      this.showTabs(texts);
      byId(`tab-${name}`).focus();
    };
    const buttons = names.map((name, n) => {
      const state = { "aria-selected": name === current, tabindex: name === current ? 0 : -1 };
      const button = html("button", { id: `tab-${name}`, role: "tab", ...state }, TABS[name]);
      button.onclick = () => choose(name);
      button.onkeydown = ({ key }) => {
        const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
        if (move) choose(names.at((n + move) % names.length));
      };
      return button;
    });
    byId("tabs").replaceChildren(...buttons);
    const panel = byId("text");
    const pattern = { code: PYTHON, diff: DIFF }[current];
    panel.className = pattern ? "python" : "";
    panel.setAttribute("aria-labelledby", `tab-${current}`);
    if (pattern) colour(panel, texts[current], pattern);
    else panel.textContent = texts[current] ?? "";
  }
}

function factsOf(lineage, node, texts) {
  const line = (...parts) => html("p", {}, ...parts);
  const relative = (other) => html("span", {}, programLink(other), ` (${outcomeOf(other)})`);
  const meaning = lineage.meanings.get(node.operator) ?? "your own operator";
  const title = node.step < 0 ? "Seed" : `Step ${node.step}`;
  const more = node.children.length - MOST_CHILDREN;
  const children = node.children.slice(0, MOST_CHILDREN).map((c) => programLink(c, `${c.step}`));
  const facts = [
    html("h3", {}, `${title}${node === lineage.winner ? ", the winner" : ""}: ${outcomeOf(node)}`),
    texts?.idea && html("p", { class: "prose" }, texts.idea),
    texts?.error && html("p", { class: "prose bad" }, texts.error),
    node.step >= 0 &&
      line(html("b", {}, node.operator), ` (${meaning})`, node.parents.length && " on ",
        listOf(node.parents.map(relative))),
    children.length && line("Children: ", listOf(children), more > 0 && ` and ${more} more`),
  ];
  if (!texts) {
    const command = html("code", {}, `dgs lineage ${lineage.run} ${node.id} --full`);
    return [...facts, line("So long a run's report leaves out this one's texts. See ", command)];
  }
  return [
    ...facts,
    html("p", { class: "quiet" }, `Program ${node.id}, by ${texts.writer}.`),
    html("h4", {}, "Why it was chosen"),
    line(texts.why),
    texts.actions.length && actionsTable(lineage, texts.actions),
  ];
}

function actionsTable(lineage, actions) {
  const number = (tag) => (words) => html(tag, { class: "number" }, words);
  const titles = ["Value", "= utility", "+ its bonus", "+ transition's", "Predicted"];
  const rows = actions.map(({ operator, parents, terms, predicted, pending }) => {
    // A study's report holds only the winner's ancestors, and so not every runner-up's parents.
    const named = parents.map((id) => {
      const parent = lineage.named.get(id);
      return parent ? programLink(parent, String(parent.step)) : id.slice(0, 5);
    });
    const action = html("td", {}, `${operator}(`, listOf(named), pending ? "), in flight" : ")");
    return html("tr", {}, action, [...terms, predicted].map(number("td")));
  });
  const header = html("tr", {}, html("th", {}, "Action"), titles.map(number("th")));
  const table = html("table", {}, html("thead", {}, header), html("tbody", {}, rows));
  const note = [
    "The chosen action, then the best others. The bonuses reward uncertainty.",
    actions.some((row) => row.pending) && " An action in flight gives way to the next best.",
  ];
  return [html("div", { class: "scroll" }, table), html("p", { class: "quiet" }, note)];
}
