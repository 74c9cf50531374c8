// Keys, sorting and live updates. Every page can be read without this script.
"use strict";

const REFRESH_MS = 2000;
const ENOUGH_HITS = 100;
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
  localStorage.setItem("theme", root.theme);
}

function move(step) {
  const stops = all(one(".turn") ? ".turn" : "tbody tr");
  const at = stops.indexOf(one(".selected"));
  const next = stops[Math.max(0, Math.min(stops.length - 1, at + step))];
  stops[at]?.classList.remove("selected");
  next?.classList.add("selected");
  next?.scrollIntoView({ block: "nearest" });
  next?.querySelector("a")?.focus({ preventScroll: true });
}

function expandAll() {
  const open = all("details").some((each) => !each.open);
  all("details").forEach((each) => (each.open = open));
}

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const sign = header.ariaSort === "descending" ? 1 : -1;
  const order = (row, other) => {
    const [a, b] = [row, other].map((each) => each.cells[header.cellIndex]);
    const [x, y] = [a, b].map((cell) => cell.dataset.sort ?? -Infinity);
    return x - y || a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  };
  body.append(...[...body.rows].sort((a, b) => sign * order(a, b)));
  [...header.parentNode.cells].forEach((each) => (each.ariaSort = null));
  header.ariaSort = sign > 0 ? "ascending" : "descending";
}

const KEYS = {
  "/": () => one("[role=search] input")?.focus(),
  "[": () => one("[rel=prev]")?.click(),
  "]": () => one("[rel=next]")?.click(),
  e: expandAll,
  j: () => move(1),
  k: () => move(-1),
  t: switchTheme,
  u: () => one(".trail a:last-child")?.click(),
};

addEventListener("keydown", (event) => {
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
  } else if (KEYS[event.key] && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    KEYS[event.key]();
  }
});

addEventListener("click", ({ target }) => {
  if (target.closest("#theme")) switchTheme();
  if (target.closest("th button")) sortBy(target.closest("th"));
});

addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

async function mainAt(url) {
  const reply = await fetch(url);
  return reply.ok && new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
}

async function refresh() {
  const busy = () => document.hidden || one("main :is(input, select):focus") || String(getSelection());
  if (!one("main[data-changing]")) return;
  try {
    const fresh = !busy() && (await mainAt(location.href));
    if (!fresh || busy()) return;
    const opened = all("details").map((each) => each.open);
    const sorted = all("th").map((each) => each.ariaSort);
    one("main").replaceWith(fresh);
    all("details").forEach((each, at) => (each.open = opened[at] ?? each.open));
    all("th").forEach((each, at) => {
      if (!sorted[at]) return;
      each.ariaSort = sorted[at] === "ascending" ? "descending" : null;
      sortBy(each);
    });
  } finally {
    setTimeout(refresh, REFRESH_MS);
  }
}

// A search looks at a few transcripts for each request, and goes on here.
async function searchOn() {
  while (one("main[data-continues]") && all("#transcripts tbody tr").length < ENOUGH_HITS) {
    const fresh = await mainAt(one("[rel=next]").href);
    if (!fresh) return;
    const [mine, theirs] = [document, fresh].map((each) => each.querySelector("#transcripts tbody"));
    if (mine && theirs) mine.append(...theirs.rows);
    for (const part of ["#transcripts .note", ".pager", ...(mine ? [] : ["#transcripts > :last-child"])]) {
      one(part).replaceWith(fresh.querySelector(part));
    }
    one("main").toggleAttribute("data-continues", fresh.hasAttribute("data-continues"));
  }
}

addEventListener("DOMContentLoaded", () => {
  setTimeout(refresh, REFRESH_MS);
  searchOn();
});
