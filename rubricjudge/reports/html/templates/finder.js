// The Tasks view's list, with its search and filters.

const ROWS_AT_ONCE = 100;
const FILTERS = ["search", "show", "only", "order"];
const state = { found: [], open: null };

const filters = () => Object.fromEntries(FILTERS.map((id) => [id, byId(id).value]));

function setFilters(values) {
  if (Object.entries(values).every(([id, value]) => byId(id).value === value)) return;
  for (const [id, value] of Object.entries(values)) byId(id).value = value;
  find();
}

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

function listMore(count = ROWS_AT_ONCE) {
  const list = byId("list");
  const next = state.found.slice(list.children.length, list.children.length + count);
  for (const task of next) list.append(taskRow(task));
  byId("more").hidden = list.children.length === state.found.length;
  markOpenRow();
}

function taskRow(task) {
  const score = element("span", { className: "note" }, task.score);
  const name = element("bdi", {}, task.name);
  return element("a", { href: task.link }, outcomeChip(task), name, score);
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

// A task that was reached by a link may be far down the list.
function revealOpenRow() {
  const [rows, position] = [byId("list").children, state.found.indexOf(state.open)];
  if (position < 0) return;
  if (position >= rows.length) listMore(position + 1 - rows.length + ROWS_AT_ONCE);
  const [row, box] = [rows[position], byId("scroller")].map((each) => each.getBoundingClientRect());
  if (row.top < box.top || row.bottom > box.bottom + 1) {
    byId("scroller").scrollTop += row.top - box.top - box.height / 3;
  }
}

// A selection that isn't offered still has a hidden option, for the links that name it.
function offerSelections() {
  const groups = new Map();
  for (const { number, kind, label, offered } of DATA.selections) {
    if (!groups.has(kind)) groups.set(kind, element("optgroup", { label: kind, hidden: true }));
    const option = element("option", { value: number, hidden: !offered }, label.slice(0, 90));
    groups.get(kind).append(option);
    groups.get(kind).hidden &&= !offered;
  }
  byId("only").append(...groups.values());
  byId("only").hidden = !groups.size;
}
