"use strict";
// The page reads without this. It adds lighting, arrow keys, filters and the theme switch, and it writes only text.

const root = document.documentElement;
const all = (parent, selector) => [...parent.querySelectorAll(selector)];
const words = (text) => (text || "").split(/\s+/).filter(Boolean);
const graphs = new WeakMap();

function reach(edges, start) {
  const found = new Set(edges.get(start));
  for (const step of found) for (const next of edges.get(step) || []) found.add(next);
  found.delete(start);
  return found;
}

function indexOf(graph) {
  if (graphs.has(graph)) return graphs.get(graph);
  const rows = all(graph, ".row");
  const index = { rows, rowOf: new Map(rows.map((row) => [row.dataset.step, row])), sources: new Map(), users: new Map() };
  for (const { dataset } of all(graph, ".card")) {
    index.sources.set(dataset.step, words(dataset.on));
    for (const source of words(dataset.on)) {
      if (!index.users.has(source)) index.users.set(source, []);
      index.users.get(source).push(dataset.step);
    }
    for (const folded of words(dataset.holds)) index.rowOf.set(folded, index.rowOf.get(dataset.step));
  }
  graphs.set(graph, index);
  return index;
}

function choose(card) {
  const graph = card.closest(".graph");
  const { rows, rowOf, sources, users } = indexOf(graph);
  const step = card.dataset.step;
  const [above, below] = [sources, users].map((edges) => new Set([...reach(edges, step)].map((idx) => rowOf.get(idx))));
  const chosen = rowOf.get(step);
  graph.querySelector(".chosen")?.classList.remove("chosen");
  card.classList.add("chosen");
  card.parentElement.scrollTop = 0;
  for (const row of rows) {
    const [isAbove, isBelow] = [above, below].map((lit) => lit.has(row) && row !== chosen);
    row.classList.toggle("upstream", isAbove);
    row.classList.toggle("downstream", isBelow);
    row.ariaCurrent = row === chosen ? "true" : null;
    row.tabIndex = row === chosen ? 0 : -1;
    const part = row.querySelector(".folded") ? "in part " : "";
    const relations = [isAbove && `↑ ${part}basis of ${step}`, isBelow && `↓ ${part}rests on ${step}`];
    row.querySelector(".relation").textContent = relations.filter(Boolean).join(" ");
  }
  const lines = all(graph, ".gutter g:not(.control)");
  const isLit = ({ dataset }) => [above, below].some((lit) => [rows[dataset.from], rows[dataset.to]].every((row) => row === chosen || lit.has(row)));
  const anyLit = lines.some(isLit);
  for (const line of lines) line.classList.toggle("faint", anyLit && !isLit(line));
  return chosen;
}

function go(target) {
  for (let part = target; part; part = part.parentElement?.closest("details")) {
    if (part.matches("details")) Object.assign(part, { open: true, hidden: false });
  }
  const shown = target.matches(".card") ? choose(target) : target.querySelector("summary") || target;
  shown.scrollIntoView({ block: target.matches(".card") ? "nearest" : "start" });
  shown.focus({ preventScroll: true });
}

document.addEventListener("click", (event) => {
  const mark = event.target.closest("[data-row]");
  const link = mark ? indexOf(mark.closest(".graph")).rows[mark.dataset.row] : event.target.closest("a[href^='#']");
  const target = link && document.getElementById(link.hash.slice(1));
  if (!target) return;
  event.preventDefault();
  go(target);
  history.replaceState(null, "", link.hash);
});

document.addEventListener("keydown", (event) => {
  if (!event.target.matches(".row")) return;
  const { rows } = indexOf(event.target.closest(".graph"));
  const at = rows.indexOf(event.target);
  const next = rows[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: rows.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.click();
});

for (const list of all(document, ".list")) {
  const [search, kind, count] = ["input", "select", "output"].map((name) => list.querySelector(name));
  const items = all(list, ".item");
  let texts;
  const apply = () => {
    const wanted = words(search.value.toLowerCase());
    if (wanted.length) texts ??= items.map(textOf);
    items.forEach((item, place) => {
      const isKind = !kind.value || words(item.dataset.tags).includes(kind.value);
      item.hidden = !(isKind && wanted.every((word) => texts[place].includes(word)));
    });
    count.textContent = `${items.filter((item) => !item.hidden).length} of ${items.length} shown`;
  };
  list.querySelector(".filter").addEventListener("input", apply);
  for (const item of items) item.addEventListener("toggle", () => all(item, ".chosen").forEach(choose));
  apply();
}

function textOf(item) {
  return all(item, "summary, .about, .finding h3, .cards, .story, .sides").map((part) => part.textContent).join(" ").toLowerCase();
}

function follow() {
  const target = document.getElementById(location.hash.slice(1));
  if (target) go(target);
}

document.getElementById("theme").addEventListener("click", () => {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
});
document.getElementById("print").addEventListener("click", () => print());
addEventListener("hashchange", follow);
root.classList.add("scripted");
for (const part of all(document, ".tools, .filter")) part.hidden = false;
for (const card of all(document, ".chosen")) if (!card.closest(".item")) choose(card);
follow();
