"use strict";
// Filters, sorts and navigates. All markup arrives rendered and escaped; nothing here builds any from a candidate's text.

const PACK_SIZE = Number(document.body.dataset.packSize);
const byId = (id) => document.getElementById(id);
const parsed = new Promise((done) => addEventListener("DOMContentLoaded", done));

async function unpack(id) {
  if (!byId(id)) await parsed;
  if (!byId(id)) return [];
  const packed = atob(byId(id).textContent);
  const bytes = new Uint8Array(packed.length).map((_, index) => packed.charCodeAt(index));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// The overview

const rows = unpack("index");
const names = new Intl.Collator("en", { numeric: true });
const view = { verdicts: new Set(), sort: null, direction: 1, limit: PACK_SIZE };

function compare(first, second) {
  const [a, b] = [first[view.sort], second[view.sort]];
  if (a === null || b === null) return (a === null) - (b === null); // what was not measured goes last either way
  return view.direction * (view.sort === "name" ? names.compare(a, b) : a - b);
}

async function showRows(limit = PACK_SIZE) {
  const all = await rows;
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const matching = all.filter(
    (row) => (!view.verdicts.size || view.verdicts.has(row.verdict)) && words.every((word) => row.text.includes(word)),
  );
  if (view.sort) matching.sort(compare);
  const shown = matching.slice(0, limit);
  view.limit = limit;
  byId("results").tBodies[0].innerHTML = shown.map((row) => row.html).join("");
  byId("shown").textContent = shown.length ? `Showing ${shown.length} of ${matching.length}` : "No candidate matches";
  byId("more").hidden = shown.length === matching.length;
}

function toggleVerdict(button) {
  const { verdict } = button.dataset;
  if (!view.verdicts.delete(verdict)) view.verdicts.add(verdict);
  button.setAttribute("aria-pressed", view.verdicts.has(verdict));
  showRows();
}

function sortBy(button) {
  const key = button.dataset.sort;
  const bestFirst = key === "speedup" ? -1 : 1;
  view.direction = view.sort === key ? -view.direction : bestFirst;
  view.sort = key;
  document.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  button.parentElement.setAttribute("aria-sort", view.direction > 0 ? "ascending" : "descending");
  showRows();
}

// A candidate's page

const KEYWORDS =
  "def class return if elif else for while in import from as with try except raise not and or lambda None True False " +
  "void int float double bool auto const constexpr unsigned long template typename struct static inline extern using";
const TOKENS = new RegExp(
  [
    String.raw`(?<comment>//.*|#(?!\s*(?:include|define|pragma|if|else|endif)).*)`,
    String.raw`(?<string>"""|'''|"[^"\n]*"|'[^'\n]*')`,
    String.raw`(?<keyword>#\w+|\b(?:${KEYWORDS.replaceAll(" ", "|")}|__[a-z]+(?:__)?)\b)`,
    String.raw`(?<literal>\b\d[\w.]*)`,
  ].join("|"),
  "g",
);

// Line by line and blind to long strings, so that CUDA inside a Python string is coloured as code.
function colour(node) {
  const pieces = document.createDocumentFragment();
  let done = 0;
  for (const match of node.data.matchAll(TOKENS)) {
    const span = document.createElement("span");
    span.className = Object.keys(match.groups).find((kind) => match.groups[kind]);
    span.textContent = match[0];
    pieces.append(node.data.slice(done, match.index), span);
    done = match.index + match[0].length;
  }
  pieces.append(node.data.slice(done));
  node.replaceWith(pieces);
}

async function loadPage(number) {
  if (!byId(`c${number}`)) {
    const page = (await unpack(`pack-${Math.floor(number / PACK_SIZE)}`))[number % PACK_SIZE];
    if (page && !byId(`c${number}`)) document.querySelector("main").insertAdjacentHTML("beforeend", page);
  }
  return byId(`c${number}`);
}

let overviewScroll = 0;

async function navigate() {
  const anchor = location.hash.slice(1);
  const number = /^c(\d+)/.exec(anchor)?.[1];
  const page = (number && (await loadPage(Number(number)))) || byId("overview");
  if (anchor !== location.hash.slice(1)) return; // the reader has moved on
  const previous = document.querySelector(".current");
  if (previous?.id === "overview") overviewScroll = scrollY;
  previous?.classList.remove("current");
  page.classList.add("current");
  for (const code of page.querySelectorAll(".code:not(.coloured)")) {
    code.classList.add("coloured");
    [...code.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE).forEach(colour);
  }
  if (previous && previous !== page) page.querySelector("h1").focus({ preventScroll: true });
  if (anchor !== page.id && byId(anchor)) byId(anchor).scrollIntoView({ block: "center" });
  else scrollTo(0, page.id === "overview" ? overviewScroll : 0);
}

async function copy(button) {
  const command = button.previousElementSibling;
  getSelection().selectAllChildren(command);
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // this browser keeps a local file from the clipboard
  }
}

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.verdict) toggleVerdict(button);
  else if (button?.dataset.sort) sortBy(button);
  else if (button?.id === "more") showRows(view.limit + 5 * PACK_SIZE);
  else if (button?.hasAttribute("data-copy")) copy(button);
});
byId("search").addEventListener("input", () => showRows());
addEventListener("hashchange", navigate);
history.scrollRestoration = "manual";
document.documentElement.classList.add("js");
navigate();
showRows();
