// Keys, sorting and live updates. Every page can be read without this script.
"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 15000;
const ENOUGH_HITS = 100;
const MOST_MARKS = 20;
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
  const stops = all(one(".turn") ? ".turn" : "tbody tr").filter((each) => each.checkVisibility());
  const at = stops.indexOf(one(".selected"));
  const next = stops[Math.max(0, Math.min(stops.length - 1, at + step))];
  one(".selected")?.classList.remove("selected");
  next?.classList.add("selected");
  next?.scrollIntoView({ block: "nearest" });
  document.activeElement.blur(); // Or Enter would follow the link of an earlier stop.
  next?.querySelector("a")?.focus({ preventScroll: true });
}

function expandAll() {
  const open = all("details").some((each) => !each.open);
  all("details").forEach((each) => (each.open = open));
}

// The address has the sort: `-reward` for the table that the server sorts, `-section.key` for another.
function sortName(header) {
  const isPaged = header.closest("[data-paged]");
  return (isPaged ? "" : `${header.closest("section").id}.`) + header.dataset.key;
}

function chooseSort(header) {
  const url = new URL(location);
  url.searchParams.set("sort", (header.ariaSort === "descending" ? "" : "-") + sortName(header));
  if (header.closest("[data-paged]")) {
    url.searchParams.delete("page");
    location.assign(url);
  } else {
    history.replaceState(null, "", url);
    applySort(document);
  }
}

function applySort(root) {
  const chosen = new URLSearchParams(location.search).get("sort");
  for (const header of root.querySelectorAll("th")) {
    const sign = { [sortName(header)]: 1, [`-${sortName(header)}`]: -1 }[chosen];
    header.ariaSort = sign ? (sign > 0 ? "ascending" : "descending") : null;
    if (!sign || header.closest("[data-paged]")) continue;
    const order = (row, other) => {
      const [a, b] = [row, other].map((each) => each.cells[header.cellIndex]);
      const [x, y] = [a, b].map((cell) => cell.dataset.sort ?? -Infinity);
      return x - y || a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    };
    const body = header.closest("table").tBodies[0];
    body.append(...[...body.rows].sort((a, b) => sign * order(a, b)));
  }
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

addEventListener("click", (event) => {
  const { target } = event;
  if (target.closest("#theme")) switchTheme();
  if (target.closest("th button")) chooseSort(target.closest("th"));
  if (target.closest("[data-continues] [rel=next]")) {
    event.preventDefault();
    searchOn();
  }
});

addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

// Back brings a page out of the browser's memory with the form as it was left, not as it was sent.
addEventListener("pageshow", ({ persisted }) => persisted && one(".filters")?.reset());

async function mainAt(url) {
  const reply = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!reply.ok) throw new Error(`The server answered ${reply.status}.`);
  return new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
}

// Idiomorph knows a node by its id, so each row, turn, fold and field gets one from its key.
function identify(main) {
  const seen = new Map();
  for (const node of main.querySelectorAll("[data-key]")) {
    const name = `${node.parentElement.closest("[id]")?.id}/${node.tagName}/${node.dataset.key}`;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    node.id = `${name}/${seen.get(name)}`;
  }
}

// Which folds are open, what the form holds and which row is selected are the reader's.
const READERS = new Set(["open", "value", "checked", "selected"]);

function update(main, fresh) {
  [main, fresh].forEach(identify);
  const [row, focused, selection] = [one(".selected"), document.activeElement, getSelection()];
  const ends = [selection.anchorNode, selection.anchorOffset, selection.focusNode, selection.focusOffset];
  const text = focused.matches("input") ? "" : String(selection);
  Idiomorph.morph(main, fresh, { callbacks: { beforeAttributeUpdated: (name) => !READERS.has(name) } });
  // A row that moves up or down its table loses these.
  row?.classList.add("selected");
  focused.focus({ preventScroll: true });
  if (text && !String(selection) && ends[0].isConnected && ends[2].isConnected) selection.setBaseAndExtent(...ends);
}

let updatedAt = new Date();

async function refresh() {
  if (!one("main:is([data-changing], [data-working])")) return;
  let wait = REFRESH_MS;
  try {
    if (document.hidden) return;
    const fresh = await mainAt(location.href);
    applySort(fresh);
    update(one("main"), fresh);
    updatedAt = new Date();
    if (one("main[data-working]")) wait = 0;
  } catch {
    one("h1").dataset.stale = `not updated since ${updatedAt.toLocaleTimeString()}`;
  } finally {
    setTimeout(refresh, wait);
  }
}

let isSearching = false;

// A search looks at a few transcripts for each request, and goes on here.
async function searchOn() {
  if (isSearching) return;
  isSearching = true;
  const enough = all("#transcripts tbody tr").length + ENOUGH_HITS;
  try {
    while (one("main[data-continues]") && all("#transcripts tbody tr").length < enough) {
      const fresh = await mainAt(one("[rel=next]").href);
      const [mine, theirs] = [document, fresh].map((each) => each.querySelector("#transcripts tbody"));
      if (mine && theirs) mine.append(...theirs.rows);
      for (const part of ["#transcripts .note", ".pager", ...(mine ? [] : ["#transcripts > :last-child"])]) {
        one(part).replaceWith(fresh.querySelector(part));
      }
      one("main").toggleAttribute("data-continues", fresh.hasAttribute("data-continues"));
    }
  } catch {
    one("#transcripts .note").append(" The search broke off. Choose Search further to go on.");
  } finally {
    isSearching = false;
  }
}

// Marks what was searched for, as a phrase if it is there and otherwise word by word, and goes to it.
function markHits() {
  const words = new URLSearchParams(location.search).get("mark")?.split(" ").filter(Boolean);
  if (!words?.length) return;
  const escaped = words.map((word) => word.replace(/[^\p{L}\p{N}]/gu, (it) => `\\u{${it.codePointAt(0).toString(16)}}`));
  for (const pattern of [escaped.join("\\s+"), escaped.join("|")]) {
    const walker = document.createTreeWalker(one(".sections"), NodeFilter.SHOW_TEXT);
    const texts = [];
    while (walker.nextNode()) texts.push(walker.currentNode);
    for (const text of texts.filter((each) => !each.parentElement.closest("summary span, svg"))) {
      for (const hit of [...text.data.matchAll(new RegExp(pattern, "giu"))].slice(0, MOST_MARKS).reverse()) {
        const range = new Range();
        range.setStart(text, hit.index);
        range.setEnd(text, hit.index + hit[0].length);
        range.surroundContents(document.createElement("mark"));
      }
    }
    if (one("mark")) break;
  }
  const first = one(".turn mark") ?? one("mark");
  all("details").forEach((each) => (each.open ||= each.contains(first)));
  first?.scrollIntoView({ block: "center" });
}

addEventListener("DOMContentLoaded", () => {
  applySort(document);
  markHits();
  one(".parting")?.scrollIntoView();
  setTimeout(refresh, one("main[data-working]") ? 0 : REFRESH_MS);
  searchOn();
});
