// Getting around the Tasks view. The address names the open task, and each entry of the history
// keeps its filters. #task-3 is the file's third task, and #only-2 is a selection of tasks.

const NO_FILTERS = { search: "", show: "", only: "" };

// In an id that someone typed, a plus is a plus and not a space.
const fieldsOf = (link) => new URLSearchParams(link.slice(1).replaceAll("+", "%2B"));

// A link that gives no sample or repeat opens the first. A name as listed, `id#sample`, works too.
function linkedTask(link) {
  const wanted = fieldsOf(link);
  const agrees = (own, key) => !wanted.has(key) || wanted.get(key) === own[key];
  function matches(task) {
    const own = { repeat: "1", ...Object.fromEntries(fieldsOf(task.link)) };
    const isNamed = [own.id, task.name].includes(wanted.get("id"));
    return isNamed && agrees(own, "sample") && agrees(own, "repeat");
  }
  return DATA.tasks.find((task) => task.link === link) ?? DATA.tasks.find(matches);
}

function described(link) {
  const fields = fieldsOf(link);
  const more = ["sample", "repeat"].filter((key) => fields.has(key));
  return [`task “${fields.get("id")}”`, ...more.map((key) => `${key} ${fields.get(key)}`)].join(", ");
}

function openTask(task) {
  if (!task) byId("task").replaceChildren(prose("No task matches.", "dim"));
  else if (task !== state.open) byId("task").replaceChildren(...taskParts(task));
  state.open = task;
  markOpenRow();
  history.replaceState(filters(), "", task?.link ?? "#tasks");
}

function sayNotFound(what) {
  state.open = null;
  markOpenRow();
  const message = `Not found: this report has no ${what}. Choose a task from the list.`;
  byId("task").replaceChildren(element("p", { className: "banner text", role: "alert" }, message));
}

function openLinked(task, what) {
  if (!task) return sayNotFound(what);
  if (!state.found.includes(task)) setFilters(NO_FILTERS);
  openTask(task);
}

function openSelection(number) {
  if (!DATA.selections[number - 1]) return sayNotFound(`selection number ${number}`);
  setFilters({ ...NO_FILTERS, only: String(Number(number)) });
  openTask(state.found[0]);
}

const openAny = () => openTask(state.found.includes(state.open) ? state.open : state.found[0]);

// On a narrow screen the task is under the list.
function bringIntoView(isArriving, isTaskWanted) {
  const top = () => byId("task").getBoundingClientRect().top;
  if (isArriving || top() < 0) scrollTo(0, 0);
  if (isTaskWanted && top() > innerHeight / 2) byId("task").scrollIntoView();
  if (isTaskWanted && isArriving) byId("task").focus({ preventScroll: true });
}

function route() {
  const link = location.hash;
  const [, place, number] = link.match(/^#(tasks$|id=|task-(?=\d+$)|only-(?=\d+$))(.*)/) ?? [];
  const isArriving = byId("tasks-view").hidden;
  byId("overview-view").hidden = Boolean(place);
  byId("tasks-view").hidden = !place;
  byId("to-overview").ariaCurrent = String(!place);
  byId("to-tasks").ariaCurrent = String(Boolean(place));
  if (!place) return;
  setFilters(history.state ?? {});
  if (place === "id=") openLinked(linkedTask(link), described(link));
  else if (place === "task-") openLinked(DATA.tasks[number - 1], `task number ${number}`);
  else if (place === "only-") openSelection(number);
  else openAny();
  revealOpenRow();
  bringIntoView(isArriving, place !== "tasks" && (place !== "only-" || !state.open));
}

function moveTo(position) {
  const rows = byId("list").children;
  if (position === rows.length) listMore();
  if (!rows[position]) return;
  rows[position].focus();
  openTask(state.found[position]);
  bringIntoView(false, false);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const row = [...byId("list").children].indexOf(event.target);
  if (event.key === "/" && event.target !== byId("search")) {
    if (byId("tasks-view").hidden) {
      history.pushState(null, "", "#tasks");
      route();
    }
    byId("search").select();
  } else if (event.target === byId("search") && (step === 1 || event.key === "Enter")) moveTo(0);
  else if (step && row >= 0) moveTo(row + step);
  else return;
  event.preventDefault();
}

function refind() {
  find();
  openAny();
}

offerSelections();
for (const id of FILTERS) byId(id).oninput = refind;
byId("more").onclick = () => moveTo(byId("list").children.length);
history.scrollRestoration = "manual"; // or the browser would scroll away from a linked task
addEventListener("popstate", route);
addEventListener("keydown", onKey);
find();
route();
