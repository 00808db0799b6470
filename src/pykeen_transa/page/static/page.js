// Labels are the user's text, so they enter the page as text nodes and never as markup.

const main = document.querySelector("main");
const searchBox = document.querySelector("#search");
const errorLine = document.querySelector("#error");
const REASONS = 3; // The others are folded away.
const KINDS = { path: "Path", peers: "Shared link", words: "Words", similar: "Similar" };
const LISTS = {
  discoveries: ["Discoveries", "The likeliest links that the graph lacks."],
  doubts: ["Doubts", "The graph's own facts that are least likely to be true. Reject one to have it taken out."],
  verdicts: ["Verdicts", "What you have judged, the latest first."],
};

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

async function api(path, query = {}, options = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("The server does not answer. Start it again with pykeen-transa serve.");
  });
  const data = await response.json();
  if (!response.ok) throw new Error(data.error);
  return data;
}

function report(error) {
  errorLine.textContent = error.message;
  errorLine.hidden = false;
}

/** Returns a box that says it is waiting, until it has what `build` makes of the data. */
function later(request, build, waiting = "Loading…") {
  const box = element("div", "", element("p", "quiet", waiting));
  request.then(
    (data) => box.replaceChildren(...build(data)),
    (error) => box.replaceChildren(element("p", "failure", error.message)),
  );
  return box;
}

const number = (value) => value.toLocaleString("en");
const idsOf = (row) => ({ head: row.head.id, relation: row.relation.id, tail: row.tail.id });

function percent(share) {
  if (share < 0.001) return "<0.1%";
  return share > 0.99 ? ">99%" : `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
}

function linkTo(entity) {
  const href = `#entity=${encodeURIComponent(entity.id)}`;
  return Object.assign(element("a", "", entity.name), { href, title: entity.id });
}

const chips = (entities) => element("div", "chips", ...entities.map(linkTo));

// Links, their reasons and their verdicts

function reasonView({ kind, sentence, share, stops, steps }) {
  if (!stops.length) return element("p", "quiet", sentence);
  const drawing = element("div", "drawing", element("span", "stop", stops[0]));
  steps.forEach((step, place) => {
    const direction = ["backward", "plain", "forward"][step.direction + 1];
    drawing.append(element("span", `step ${direction}`, step.name), element("span", "stop", stops[place + 1]));
  });
  const cases = share && `${share.sampled ? "a sample of " : ""}${number(share.cases)}`;
  const count = share && element("span", "quiet", ` holds for ${number(share.holds)} of ${cases}`);
  return element("div", "reason", element("h4", "", KINDS[kind], count), drawing, element("p", "quiet", sentence));
}

function reasonsView(reasons) {
  const views = reasons.map(reasonView);
  const others = views.splice(REASONS);
  if (others.length) views.push(element("details", "", element("summary", "", `${others.length} more`), ...others));
  return views;
}

const rowOf = new WeakMap();

function linkView(row) {
  const button = (text, verdict) =>
    Object.assign(element("button", verdict, text), {
      onclick: () => judge(item, item.dataset.verdict === verdict ? "" : verdict),
    });
  const triple = element("div", "triple", linkTo(row.head), " ", element("span", "relation", row.relation.name), " ");
  triple.append(linkTo(row.tail));
  const why = Object.assign(element("button", "why", "Why?"), {
    onclick: () => (item.classList.contains("open") ? item.classList.remove("open") : open(item)),
  });
  const item = element(
    "li",
    "link",
    element("b", "probability", "probability" in row && percent(row.probability)),
    element(
      "div",
      "text",
      triple,
      row.note && element("span", "note", row.note),
      row.likelier && element("p", "", `Likelier ${row.likelier}`),
      row.reason && element("p", "quiet best", row.reason),
    ),
    element("div", "buttons", why, button("Accept", "accept"), button("Reject", "reject")),
  );
  item.onclick = (event) => event.target.closest("a, button, .reasons") || open(item);
  rowOf.set(item, row);
  mark(item, row.verdict);
  return item;
}

function linksView(rows) {
  return rows.length ? element("ol", "links", ...rows.map(linkView)) : element("p", "quiet", "There are none.");
}

function open(item) {
  if (!item) return;
  main.querySelector(".open")?.classList.remove("open");
  item.classList.add("open");
  if (!item.querySelector(".reasons")) {
    const reasons = later(api("reasons", idsOf(rowOf.get(item))), reasonsView);
    reasons.className = "reasons";
    item.append(reasons);
  }
  item.scrollIntoView({ block: "nearest" });
}

function mark(item, verdict) {
  item.dataset.verdict = verdict;
  for (const word of ["accept", "reject"]) item.querySelector(`.${word}`).ariaPressed = String(word === verdict);
}

// Verdicts are sent in turn, so that the last key wins. One shows only once it is on disk.
let saving = Promise.resolve();

function judge(item, verdict) {
  const body = JSON.stringify({ ...idsOf(rowOf.get(item)), verdict });
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  saving = saving.then(async () => {
    try {
      await api("verdicts", {}, options);
      mark(item, verdict);
      errorLine.hidden = true;
    } catch (error) {
      report(new Error(`This verdict was not saved. ${error.message}`));
      open(item);
    }
  });
}

let lastJudged = null;

document.addEventListener("keydown", (event) => {
  if (event.target === searchBox || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const item = main.querySelector(".open");
  if (key === "/") searchBox.focus();
  else if (key === "j") open(item ? item.nextElementSibling : main.querySelector(".link"));
  else if (key === "k") open(item?.previousElementSibling);
  else if ((key === "a" || key === "r") && item && !event.repeat) {
    judge(item, key === "a" ? "accept" : "reject");
    lastJudged = item;
    open(item.nextElementSibling);
  } else if (key === "u") {
    const undone = item?.dataset.verdict || !lastJudged?.isConnected ? item : lastJudged;
    if (undone) judge(undone, "");
    open(undone);
  } else return;
  event.preventDefault();
});

// Views

function factsView({ relation, is_head: isHead, count, others }, entity) {
  const [head, tail] = isHead ? [entity.name, "…"] : ["…", entity.name];
  const title = element("summary", "", `${head} `, element("span", "relation", relation.name), ` ${tail} `);
  title.append(element("span", "quiet", `(${number(count)})`));
  const more = count > others.length && element("p", "quiet", `and ${number(count - others.length)} more`);
  return Object.assign(element("details", "", title, chips(others), more), { open: count <= 30 });
}

function entityView(entity) {
  const about = [entity.id !== entity.name && entity.id, entity.type, entity.description].filter(Boolean);
  const links = later(api("links", { id: entity.id }), (rows) => [linksView(rows)]);
  const facts = entity.facts.map((group) => factsView(group, entity));
  const known = element("aside", "", element("h2", "", "Facts"), ...facts);
  if (!facts.length) known.append(element("p", "quiet", "The graph has none."));
  known.append(element("h2", "", "Nearest neighbours"), chips(entity.neighbours));
  return [
    element("h1", "", entity.name),
    element("p", "quiet", about.join(" · ")),
    element("div", "columns", element("section", "", element("h2", "", "Likely links", element("span", "quiet", " by probability")), links), known),
  ];
}

function listView(name, summary) {
  const [title, about] = LISTS[name];
  const build = (rows) => {
    const list = linksView(rows);
    queueMicrotask(() => list.isConnected && open(list.querySelector('[data-verdict=""]')));
    return [list];
  };
  return [
    element("h1", "", title),
    element("p", "quiet", `${about} Each verdict is saved at once to ${summary.sheet}.`),
    later(api(name), build, "Working this out. A large graph takes minutes, and the terminal shows the progress."),
  ];
}

function searchView(matches) {
  const line = (each) => element("li", "", linkTo(each), each.id !== each.name && element("span", "quiet", each.id));
  return [matches.length ? element("ul", "matches", ...matches.map(line)) : element("p", "", "No name has that in it.")];
}

function homeView(summary) {
  return [
    element("h1", "", summary.name),
    element("p", "", `This graph has ${number(summary.entities)} entities and ${number(summary.facts)} facts.`),
    element("p", "", "Search for an entity to see its likely links, or go through the discoveries and the doubts."),
    element("h2", "", "Its best-linked entities"),
    chips(summary.examples),
  ];
}

const summary = api("summary");

function show() {
  const [[name, value] = []] = new URLSearchParams(location.hash.slice(1));
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  if (name !== "search") searchBox.blur();
  searchBox.value = name === "search" ? value : "";
  if (name === "search") main.replaceChildren(later(api("search", { text: value }), searchView, ""));
  else if (name === "entity") main.replaceChildren(later(api("entity", { id: value }), entityView));
  else main.replaceChildren(later(summary, Object.hasOwn(LISTS, name) ? (data) => listView(name, data) : homeView));
  scrollTo(0, 0);
}

searchBox.addEventListener("input", () => {
  // One search is one step of the history, however many letters it has.
  const step = location.hash.startsWith("#search=") ? "replaceState" : "pushState";
  history[step](null, "", `#search=${encodeURIComponent(searchBox.value)}`);
  show();
});
searchBox.addEventListener("keydown", (event) => event.key === "Enter" && main.querySelector(".matches a")?.click());
addEventListener("hashchange", show);
show();
