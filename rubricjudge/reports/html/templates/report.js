// The Tasks view. The address holds the place (#tasks, #task-3, #only-2), so Back works.

const ROWS_AT_ONCE = 100;
const OUTCOME_TONES = { pass: "good", fail: "bad", unsettled: "unknown" };
const state = { found: [], open: null };

const chip = (word, tone) => element("span", { className: `chip ${tone}` }, word);
const prose = (text, more = "") => element("p", { className: `text ${more}` }, text);
const outcomeChip = (task) => chip(task.outcome, OUTCOME_TONES[task.outcome] ?? "");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function folded(title, children, open = false) {
  return element("details", { open }, element("summary", {}, title), ...children);
}

// Finding tasks

function matcher(query) {
  const holds = searcher(query);
  const has = (text) => text?.toLowerCase().includes(query);
  return (task) =>
    has(task.name) ||
    holds(task.response) ||
    task.verdicts.some((v) => [v.text, v.reason, v.traits].some(holds) || has(v.error)) ||
    task.context.some(([, text]) => holds(text));
}

function find() {
  const [show, only, order] = ["show", "only", "order"].map((id) => byId(id).value);
  const query = byId("search").value.trim().toLowerCase();
  const matches = query ? matcher(query) : () => true;
  const among = only ? DATA.selections[only - 1].tasks.map((at) => DATA.tasks[at]) : DATA.tasks;
  state.found = among
    .filter((task) => (!show || task.outcome === show || task[show]) && matches(task))
    .sort((one, other) => order * (one.lowest - other.lowest));
  const all = counted(DATA.tasks.length, "task");
  byId("count").textContent = `${state.found.length.toLocaleString("en")} of ${all}`;
  byId("list").replaceChildren();
  byId("scroller").scrollTop = 0;
  listMore();
}

function listMore() {
  const list = byId("list");
  const next = state.found.slice(list.children.length, list.children.length + ROWS_AT_ONCE);
  list.append(...next.map(taskRow));
  byId("more").hidden = list.children.length === state.found.length;
  markOpenRow();
}

function taskRow(task) {
  const score = element("span", { className: "note" }, task.score);
  const name = element("bdi", {}, task.name);
  return element("a", { href: `#task-${task.number}` }, outcomeChip(task), name, score);
}

// The list is one stop for Tab, and the arrow keys move within it.
function markOpenRow() {
  const rows = [...byId("list").children];
  const open = rows[state.found.indexOf(state.open)];
  for (const row of rows) {
    row.ariaCurrent = String(row === open);
    row.tabIndex = row === (open ?? rows[0]) ? 0 : -1;
  }
}

function moveTo(position) {
  const rows = byId("list").children;
  if (position === rows.length) listMore();
  if (!rows[position]) return;
  rows[position].focus();
  location.replace(rows[position].hash);
}

// One task

function openTask(task) {
  state.open = task;
  markOpenRow();
  if (!task) return byId("task").replaceChildren(prose("No task matches.", "dim"));
  const scores = [`score ${task.score}`, task.expected].filter(Boolean).join(" · ");
  const score = element("span", { className: "note" }, scores);
  const verdicts = task.verdicts.map((verdict) => verdictEntry(verdict, task));
  byId("task").replaceChildren(
    element("h2", {}, element("bdi", {}, task.name), outcomeChip(task), score),
    element(
      "div",
      { className: "panes" },
      element("div", { className: "reading" }, element("h3", {}, "Response"), ...reading(task)),
      element("div", { id: "verdicts" }, element("h3", {}, "Verdicts"), ...verdicts),
    ),
  );
}

function reading(task) {
  const marks = task.verdicts.flatMap(quotesOf).filter((quote) => quote.end);
  return [
    ...(task.notice ? [prose(task.notice, "banner")] : []),
    readable(task.response, { marks, id: "response", tabIndex: 0 }),
    ...task.context.map(([title, text]) => folded(title, [readable(text)], title === "Prompt")),
  ];
}

const quotesOf = (verdict) => [...(verdict.quotes ?? []), ...(verdict.votes ?? []).flatMap(quotesOf)];
const pointAt = (quote) => byId("response").pointAt(quote);

function quoteEntry(quote, task) {
  if (!quote.end) {
    const source = quote.file ? [prose(`In ${quote.file}`, "note")] : [];
    return element("blockquote", {}, ...source, prose(quote.text));
  }
  const properties = { className: "quote text", title: "Show in the response" };
  const words = textOf(task.response).slice(quote.start, quote.end);
  return element("button", { ...properties, onclick: () => pointAt(quote) }, words);
}

// A vote is a verdict with no criterion of its own.
function verdictEntry(verdict, task) {
  const { votes, steps } = verdict;
  const facts = ["traits" in verdict && textOf(verdict.traits), verdict.facts].filter(Boolean).join(" · ");
  const reason = textOf(verdict.reason);
  const step = ([tool, given, result]) => prose(`${tool} ${given}\n${result}`, "step long");
  const parts = [
    "text" in verdict && prose(textOf(verdict.text), "statement"),
    facts && prose(facts, "note"),
    verdict.error && prose(verdict.error, "warning"),
    reason && prose(reason, "reason"),
    reason && verdict.postHoc && prose("Written after the verdict, so it may not be why.", "note"),
    ...(verdict.quotes ?? []).map((quote) => quoteEntry(quote, task)),
    votes && folded(counted(votes.length, "vote"), votes.map((vote) => verdictEntry(vote, task))),
    steps && folded(counted(steps.length, "step"), steps.map(step)),
  ];
  const body = element("div", {}, ...parts.filter(Boolean));
  return element("div", { className: "entry" }, chip(verdict.status, verdict.tone), body);
}

// Getting around

function refind() {
  find();
  if (!state.found.includes(state.open)) openTask(state.found[0]);
}

function resetFilters(only) {
  byId("search").value = byId("show").value = "";
  byId("only").value = only;
  find();
}

function route() {
  const [, place, number] = location.hash.match(/^#(tasks|task|only)(?:-(\d+))?$/) ?? [];
  const arriving = place && byId("tasks-view").hidden;
  byId("overview-view").hidden = Boolean(place);
  byId("tasks-view").hidden = !place;
  byId("to-overview").ariaCurrent = String(!place);
  byId("to-tasks").ariaCurrent = String(Boolean(place));
  if (!place) return;
  const task = place === "task" && DATA.tasks[number - 1];
  if (place === "only" && DATA.selections[number - 1]) {
    resetFilters(number);
    openTask(state.found[0]);
  } else if (task) {
    if (!state.found.includes(task)) resetFilters("");
    openTask(task);
  } else openTask(state.open ?? state.found[0]);
  if (arriving || byId("task").getBoundingClientRect().top < 0) scrollTo(0, 0);
  if (arriving && number) byId("task").focus({ preventScroll: true });
}

function offerSelections() {
  const groups = new Map();
  DATA.selections.forEach(({ kind, label }, position) => {
    if (!groups.has(kind)) groups.set(kind, element("optgroup", { label: kind }));
    groups.get(kind).append(element("option", { value: position + 1 }, label.slice(0, 90)));
  });
  byId("only").append(...groups.values());
  byId("only").hidden = !groups.size;
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const row = [...byId("list").children].indexOf(event.target);
  if (event.key === "/" && event.target !== byId("search")) {
    if (byId("tasks-view").hidden) location.hash = "tasks";
    route();
    byId("search").select();
  } else if (event.target === byId("search") && (step === 1 || event.key === "Enter")) moveTo(0);
  else if (step && row >= 0) moveTo(row + step);
  else return;
  event.preventDefault();
}

if (DATA) {
  DATA.tasks.forEach((task, position) => (task.number = position + 1));
  offerSelections();
  for (const id of ["search", "show", "only", "order"]) byId(id).oninput = refind;
  byId("more").onclick = () => moveTo(byId("list").children.length);
  addEventListener("hashchange", route);
  addEventListener("keydown", onKey);
  find();
  route();
}
