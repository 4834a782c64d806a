// The scripts are joined into one module. Text only ever enters the page as text nodes.

const byId = (id) => document.getElementById(id);
const figure = (number) => String(Number(number.toPrecision(6)));

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

const PYTHON = new RegExp(
  [
    /(?<comment>#.*)/,
    /(?<string>"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?)/,
    /(?<numeral>\b\d[\d_]*\.?\d*(?:e[-+]?\d+)?)/,
    /\b(?<keyword>and|as|assert|break|class|continue|def|elif|else|except|finally|for|from)\b/,
    /\b(?<word>if|import|in|is|lambda|not|or|pass|raise|return|try|while|with|yield)\b/,
  ].map((part) => part.source).join("|"),
  "g",
);
const DIFF = /^(?<hunk>(?:@@|--- |\+\+\+ ).*)|^(?<added>\+.*)|^(?<removed>-.*)/gm;

// Shows `text` in `node`, each match in the class that its group names.
function colour(node, text, pattern) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    const span = html("span", { class: kind === "word" ? "keyword" : kind }, match[0]);
    parts.push(text.slice(end, match.index), span);
    end = match.index + match[0].length;
  }
  node.replaceChildren(html("span", {}, parts, text.slice(end)));
}

// The programs of one run, or one winner's ancestors.
class Lineage {
  static async read(element) {
    return new Lineage(element, await unpack(element.dataset.index));
  }

  constructor(element, { run, nodes, winner, forks, meanings }) {
    this.run = run;
    this.element = element;
    this.bundles = new Map();
    this.nodes = nodes;
    this.forks = forks;
    this.meanings = new Map(Object.entries(meanings));
    this.named = new Map(nodes.map((node) => [node.id, node]));
    this.winner = this.named.get(winner);
    this.samples = nodes.filter((node) => node.step >= 0);
    // The built-in operators have the colours that they have in a study's figures.
    const used = new Set(nodes.map((node) => node.operator));
    const usual = ["i1", "m1", "m2", "e1", "e2", "s1", "start", "seed"];
    const spare = [...Array(11).keys()].filter((place) => !used.has(usual[place]));
    const others = [...used].filter((name) => !usual.includes(name));
    const colours = [
      ...usual.map((name, place) => [name, `c${place}`]),
      ...others.map((name, place) => [name, `c${spare[place % spare.length]}`]),
    ];
    this.colours = new Map(colours.filter(([name]) => used.has(name)));
    let best = -Infinity;
    for (const node of nodes) {
      node.children = [];
      node.parents = node.parents.map((id) => this.named.get(id));
      for (const parent of node.parents) parent.children.push(node);
      node.isRecord = node.step >= 0 && node.score !== null && node.score > best;
      if (node.isRecord) best = node.score;
    }
  }

  // A program and all that it descends from.
  ancestry(node) {
    const found = new Set([node]);
    for (const member of found) for (const parent of member.parents) found.add(parent);
    return found;
  }

  async texts({ id, bundle }) {
    if (bundle === null) return null;
    if (!this.bundles.has(bundle)) {
      this.bundles.set(bundle, unpack(this.element.children[bundle].dataset.bundle));
    }
    return (await this.bundles.get(bundle))[id];
  }
}

const nameOf = (node) => (node.step < 0 ? "seed" : `step ${node.step}`);
const outcomeOf = (node) =>
  node.dropped ??
  (node.score === null ? `failed${node.failure ? ` (${node.failure})` : ""}` : figure(node.score));
const programLink = (node, text = nameOf(node)) =>
  html("a", { href: "#lineage", "data-program": node.id }, text);
