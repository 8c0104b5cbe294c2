"use strict";
// Every page works without this. It keeps the parts marked data-live up to date, and says times in the reader's terms.
(() => {
  const POLL_MS = 1500;
  const REFRESH_MS = 30_000; // A review can expire with no event.
  const all = (parent, selector) => [...parent.querySelectorAll(selector)];
  const served = new Map(all(document, "[data-live]").map((part) => [part.id, part.innerHTML]));
  const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
  const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

  function write(element, text) {
    if (element.textContent !== text) element.textContent = text;
  }

  function tellTimes() {
    for (const time of all(document, "time[data-relative]")) {
      const then = new Date(time.dateTime);
      const seconds = (then - Date.now()) / 1000;
      const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
      const soon = time.dataset.relative === "ahead" && seconds > 0 ? "in under a minute" : "just now";
      write(time, unit ? relative.format(Math.trunc(seconds / size), unit) : soon);
      time.title = exact.format(then);
    }
  }

  // What the reader had typed, opened and focused outlives the part that held it.
  function replace(part, fresh) {
    const focused = part.contains(document.activeElement) ? document.activeElement : null;
    const kept = all(part, "details[id], input[id], textarea[id], select[id]");
    served.set(part.id, fresh.innerHTML);
    part.replaceChildren(...fresh.childNodes);
    for (const old of kept) {
      const successor = document.getElementById(old.id);
      const property = old.matches("details") ? "open" : old.type === "radio" ? "checked" : "value";
      if (successor) successor[property] = old[property];
    }
    if (!focused || focused.closest(".run-view")) return;
    const same = (other) => (focused.id ? other.id === focused.id : focused.href && other.href === focused.href);
    all(part, focused.localName).find(same)?.focus({ preventScroll: true });
  }

  async function get(address) {
    const response = await fetch(address, { redirect: "manual", signal: AbortSignal.timeout(20_000) });
    if (response.ok) return response;
    const ended = response.status === 401 || response.type === "opaqueredirect";
    throw new Error("not answered", { cause: ended ? "ended" : response.status });
  }

  const address = document.body.dataset.address;
  let version = document.body.dataset.version;
  let refreshedAt = Date.now();

  async function refresh() {
    const latest = (await (await get("/api/version")).json()).version;
    const age = Date.now() - refreshedAt;
    const isFresh = age < REFRESH_MS && (latest === version || "unhurried" in document.body.dataset);
    if (isFresh && !document.querySelector("[data-unfinished]")) return;
    const page = new DOMParser().parseFromString(await (await get(address)).text(), "text/html");
    for (const part of all(document, "[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (fresh && fresh.innerHTML !== served.get(part.id)) replace(part, fresh);
    }
    document.title = page.title;
    [version, refreshedAt] = [latest, Date.now()];
  }

  const TROUBLES = {
    ended: "Your session has ended. Reload the page to sign in again.",
    503: "The store does not answer, so this page may be out of date. Trying again…",
  };

  async function watch() {
    let trouble;
    try {
      if (!document.hidden || Date.now() - refreshedAt > REFRESH_MS) await refresh();
    } catch (error) {
      trouble = TROUBLES[error.cause] ?? "The console does not answer, so this page may be out of date. Trying again…";
    }
    write(document.getElementById("connection"), trouble ?? "");
    tellTimes();
    setTimeout(watch, trouble ? 3 * POLL_MS : POLL_MS);
  }

  // A second tap would be answered with "already decided", and hide the answer to the first.
  let sentAt = 0;
  document.addEventListener("submit", (event) => {
    if (event.target.method !== "post") return;
    if (Date.now() - sentAt < 5000) event.preventDefault();
    else sentAt = Date.now();
  });
  addEventListener("pageshow", () => (sentAt = 0));

  tellTimes();
  if (address) setTimeout(watch, POLL_MS);
})();
