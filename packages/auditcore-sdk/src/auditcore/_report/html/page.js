"use strict";
// The page reads without this. It adds lighting, arrow keys, filters and the theme switch, and it writes only text.
(() => {
  const root = document.documentElement;
  const all = (parent, selector) => [...parent.querySelectorAll(selector)];
  const words = (text) => (text || "").split(/\s+/).filter(Boolean);
  const named = (hash) => document.getElementById(hash.slice(1));
  const once = (make, made = new WeakMap()) => (part) => made.get(part) ?? made.set(part, make(part)).get(part);

  // Graphs

  function reach(edges, start) {
    const found = new Set(edges.get(start));
    for (const step of found) for (const next of edges.get(step) || []) found.add(next);
    found.delete(start);
    return found;
  }

  const indexOf = once((graph) => {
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
    return index;
  });

  function choose(card) {
    const graph = card.closest(".graph");
    const { rows, rowOf, sources, users } = indexOf(graph);
    const step = card.dataset.step;
    const [above, below] = [sources, users].map((edges) => new Set([...reach(edges, step)].map((idx) => rowOf.get(idx))));
    const chosen = rowOf.get(step);
    graph.querySelector(".chosen")?.classList.remove("chosen");
    card.classList.add("chosen");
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
    const [list, box] = [chosen.closest(".rows"), chosen.getBoundingClientRect()];
    const frame = list.getBoundingClientRect();
    if (box.top < frame.top || box.bottom > frame.bottom) list.scrollTop += box.top - frame.top - frame.height / 2;
    return chosen;
  }

  // The list of runs or tasks

  const list = document.querySelector(".report .list");
  const fields = list ? all(list, ".filter input, .filter select") : [];
  const items = list ? all(list, ".item") : [];
  const SEARCHED = ".item > summary, .about, .finding h3, .detail, .cards, .story, .sides, .calls";
  const lowered = once((part) => part.textContent.toLowerCase());
  const textOf = once((item) => all(item, SEARCHED).map((part) => part.textContent).join(" ").toLowerCase());
  const sought = () => words(fields[0]?.value.toLowerCase());

  function filter(values = fields.map((field) => field.value)) {
    if (!list) return;
    fields.forEach((field, place) => field.value === values[place] || (field.value = values[place] ?? ""));
    const [wanted, kind] = [sought(), fields[1].value];
    for (const item of items) {
      item.hidden = !((!kind || words(item.dataset.tags).includes(kind)) && wanted.every((word) => textOf(item).includes(word)));
      if (item.open && !item.hidden) markMatches(item);
    }
    list.querySelector("output").textContent = `${items.filter((item) => !item.hidden).length} of ${items.length} shown`;
  }

  function markMatches(item) {
    const wanted = sought();
    for (const row of all(item, ".match")) row.classList.remove("match");
    for (const card of wanted.length ? all(item, ".card") : []) {
      if (wanted.every((word) => lowered(card).includes(word))) indexOf(card.closest(".graph")).rowOf.get(card.dataset.step).classList.add("match");
    }
  }

  // Links. Each entry of the history holds its filters, and the link by which the reader left it.

  function reveal(target) {
    if (target.closest(".item")?.hidden) filter([]);
    for (let part = target.closest("details"); part; part = part.parentElement.closest("details")) part.open = true;
    const card = target.closest(".card");
    return card && choose(card);
  }

  function go(target, { staysInRows = false } = {}) {
    const row = reveal(target);
    if (row) {
      target.closest(".cards").scrollTop = 0;
      for (const part of [row, target.closest(".cards"), row]) part.scrollIntoView({ block: "nearest" });
    } else {
      target.scrollIntoView();
    }
    const focused = staysInRows ? row : target.querySelector(":scope > summary") || target;
    if (focused.tabIndex < 0) focused.tabIndex = -1;
    focused.focus({ preventScroll: true });
  }

  function remember(left, address) {
    history.replaceState({ ...history.state, filters: fields.map((field) => field.value), left }, "", address);
  }

  function arrive() {
    const { filters = [], left } = history.state ?? {};
    const [link, target] = [document.links[left?.link], named(location.hash)];
    filter(filters);
    if (link) {
      reveal(link);
      link.focus();
      scrollBy(0, link.getBoundingClientRect().top - left.top);
    } else if (target?.closest(".report, .run-view") && !(history.state && target.closest(".item")?.hidden)) {
      go(target);
    }
  }

  document.addEventListener("click", (event) => {
    if (!event.target.closest(".report, .run-view") || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const mark = event.target.closest("[data-row]");
    const link = mark ? indexOf(mark.closest(".graph")).rows[mark.dataset.row] : event.target.closest("a[href^='#']");
    const target = link && named(link.hash);
    if (!target) return;
    event.preventDefault();
    const staysInRows = link.matches(".row");
    // Moving about in one graph is one entry, so that Back returns to what led there.
    if (!staysInRows || named(location.hash)?.closest(".graph") !== link.closest(".graph")) {
      remember({ link: [...document.links].indexOf(link), top: link.getBoundingClientRect().top });
      history.scrollRestoration = "manual";
      history.pushState(null, "", link.hash);
    }
    if (link.dataset.show) filter(["", link.dataset.show]);
    go(target, { staysInRows });
    remember(undefined, link.hash);
  });

  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && event.target.closest(".graph .card")) choose(event.target.closest(".card")).focus();
    if (!event.target.matches(".graph .row")) return;
    const { rows } = indexOf(event.target.closest(".graph"));
    const at = rows.indexOf(event.target);
    const next = rows[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: rows.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    next.click();
  });

  // A run in a host's page. A newer view of it takes over what the reader had chosen, opened, scrolled to and focused.

  const views = new Map();
  const scrolled = new WeakMap();
  let focused;

  function takeOver(view, old) {
    const twin = (part) => part?.id && document.getElementById(part.id);
    for (const part of all(old, "details[open]")) if (twin(part)) twin(part).open = true;
    for (const card of all(old, ".chosen")) if (twin(card)) choose(twin(card));
    for (const pane of [".rows", ".cards"]) view.querySelector(pane)?.scrollTo(0, scrolled.get(old.querySelector(pane)) ?? 0);
    if (!old.contains(focused) || document.activeElement !== document.body) return;
    const holder = focused.closest("[id]");
    const like = (parent) => [parent, ...all(parent, "a, summary, [tabindex]")];
    if (twin(holder)) like(twin(holder))[like(holder).indexOf(focused)]?.focus({ preventScroll: true });
  }

  function takeUpViews() {
    for (const view of all(document, ".run-view")) {
      const old = views.get(view.id);
      if (old === view) continue;
      views.set(view.id, view);
      all(view, ".chosen").forEach(choose);
      if (old) takeOver(view, old);
      else if (view.contains(named(location.hash))) go(named(location.hash));
    }
  }

  document.addEventListener("focusin", ({ target }) => (focused = target));
  document.addEventListener("scroll", ({ target }) => scrolled.set(target, target.scrollTop), true);
  document.querySelector(".report #theme")?.addEventListener("click", () => {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = isDark ? "light" : "dark";
  });
  document.querySelector(".report #print")?.addEventListener("click", () => print());
  list?.querySelector(".filter").addEventListener("input", () => (filter(), remember()));
  for (const item of items) item.addEventListener("toggle", () => item.open && (all(item, ".chosen").forEach(choose), markMatches(item)));
  addEventListener("popstate", arrive);
  // For browsers whose stylesheets cannot open a fold.
  addEventListener("beforeprint", () => {
    const folds = all(document, ":is(.report, .run-view) details:not(.item, [open])");
    for (const fold of folds) fold.open = true;
    addEventListener("afterprint", () => folds.forEach((fold) => (fold.open = false)), { once: true });
  });
  root.classList.add("scripted");
  if (document.querySelector(".report")) {
    for (const part of all(document, ".tools, .filter")) part.hidden = false;
    for (const card of all(document, ".chosen")) if (!card.closest(".item")) choose(card);
    addEventListener("pageshow", ({ persisted }) => persisted || arrive());
    filter([]);
  } else {
    new MutationObserver(takeUpViews).observe(root, { childList: true, subtree: true });
    takeUpViews();
  }
})();
