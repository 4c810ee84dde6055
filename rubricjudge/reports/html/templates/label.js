const SKIP = null;
const PREFIX = `rubricjudge:${DATA.series}:`;
// One storage entry an answer, so that two tabs can't overwrite each other's work.
const items = DATA.tasks.flatMap((task, number) =>
  task.criteria.map((criterion, position) => {
    const { id, text, levels } = criterion;
    const key = JSON.stringify([task.id, task.sample, id, text, levels].concat(task.model ?? []));
    return { task, number, criterion, position, key };
  }),
);
const kept = new Map();
let at = 0;
let shownTask = null;
let choices = [];

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    byId("notice").textContent = "This browser isn't keeping your progress. Save before you leave.";
    window.onbeforeunload = (event) => event.preventDefault();
  }
}

function keep(key, value) {
  kept.set(key, value);
  withStorage((storage) => storage.setItem(PREFIX + key, JSON.stringify(value)));
}

const storedNames = (storage) => Object.keys(storage).filter((name) => name.startsWith(PREFIX));

function restore() {
  kept.clear();
  withStorage((storage) => {
    for (const name of storedNames(storage)) {
      kept.set(name.slice(PREFIX.length), JSON.parse(storage.getItem(name)));
    }
  });
  byId("rater").value = kept.get("rater") ?? "";
}

const isLabelled = (item) => (kept.get(item.key) ?? SKIP) !== SKIP;

function go(position) {
  at = position < 0 ? items.length : position;
  show();
  byId("asking").focus({ preventScroll: true });
}

const goToUnanswered = () => go(items.findIndex((item) => !kept.has(item.key)));

function answer(label) {
  keep(items[at].key, label);
  if (at + 1 < items.length) go(at + 1);
  else goToUnanswered();
}

function answersFor({ levels, penalty }) {
  if (levels) {
    return levels.map(([name, value], index) => ({
      keys: index < 9 ? [`${index + 1}`] : [],
      text: penalty ? `${name} (${Math.round(value * 100)}% of the penalty)` : name,
      label: name,
    }));
  }
  return [
    { keys: ["y", "m"], text: penalty ? "Yes, the fault is there" : "Yes, met", label: "met" },
    { keys: ["n", "u"], text: penalty ? "No, it is avoided" : "No, unmet", label: "unmet" },
  ];
}

function questionFor({ levels, penalty }) {
  if (penalty) {
    return `Penalty: this describes a fault. ${levels ? "How far does" : "Does"} the response have it?`;
  }
  return levels ? "Which level fits the response?" : "Does the response meet this criterion?";
}

function showTask(task) {
  if (task === shownTask) return;
  shownTask = task;
  byId("context").hidden = !task.context.length;
  byId("context").replaceChildren(
    ...task.context.flatMap(([title, text]) => [
      element("h2", {}, title),
      element("p", { className: "text" }, text),
    ]),
  );
  byId("response").textContent = task.response;
  byId("context").scrollTop = byId("answer").scrollTop = 0;
  scrollTo(0, 0);
}

function ask(place, statement, question, isPenalty = false, more = "") {
  byId("more").textContent = more;
  byId("place").textContent = place;
  byId("criterion").textContent = statement;
  byId("question").textContent = question;
  byId("question").className = isPenalty ? "warning" : "dim";
}

function showItem({ task, number, criterion, position, key }) {
  showTask(task);
  const place = [
    `Task ${number + 1} of ${DATA.tasks.length} (${task.name})`,
    `criterion ${position + 1} of ${task.criteria.length}`,
    ...criterion.path,
  ];
  const { text, when, penalty } = criterion;
  const more = [when && `It applies only when: ${when}`, criterion.more].filter(Boolean).join("\n");
  ask(place.join(" · "), text, questionFor(criterion), penalty, more);
  const others = [
    ...(when ? [{ keys: ["x"], text: "It doesn't apply", label: "not applicable" }] : []),
    { keys: ["s"], text: "Skip", label: SKIP },
  ];
  return [...answersFor(criterion), ...others].map((choice) => ({
    ...choice,
    pressed: kept.get(key) === choice.label,
    act: () => answer(choice.label),
  }));
}

function showEnd() {
  const skipped = items.findIndex((item) => !isLabelled(item));
  const isRandom = DATA.draw.startsWith("random:");
  const advice =
    skipped < 0 || !isRandom ? "" : " Each skipped criterion makes the corrected score less exact.";
  ask("Finished", "That was the last one.", `Save your labels to a file.${advice}`);
  const review = { keys: ["r"], text: "Return to the first skipped", act: () => go(skipped) };
  return [{ keys: ["d"], text: "Download labels", act: save }, ...(skipped < 0 ? [] : [review])];
}

function button({ keys, text, act, pressed }) {
  const hint = keys.slice(0, 1).map((key) => element("kbd", {}, key.toUpperCase()));
  const made = element("button", { onclick: act }, ...hint, text);
  if (pressed !== undefined) made.setAttribute("aria-pressed", pressed);
  return made;
}

function show() {
  const labelled = items.filter(isLabelled).length;
  const skipped = items.filter((item) => kept.get(item.key) === SKIP).length;
  Object.assign(byId("progress"), { max: items.length, value: labelled + skipped });
  byId("count").textContent =
    `${labelled} of ${items.length} labelled` + (skipped ? `, ${skipped} skipped` : "");
  byId("save").disabled = !labelled;
  byId("reading").hidden = at === items.length;
  choices = at === items.length ? showEnd() : showItem(items[at]);
  if (at > 0) choices.push({ keys: ["b"], text: "Back", act: () => go(at - 1) });
  byId("choices").replaceChildren(...choices.map(button));
}

function save() {
  const rater = byId("rater").value.trim();
  const lines = items.filter(isLabelled).map(({ task, criterion, key }) => {
    const row = {
      task_id: task.id,
      sample: task.sample,
      model: task.model,
      criterion: criterion.id,
      criterion_text: criterion.text,
      label: kept.get(key),
      rater: rater || null,
      response_hash: task.hash,
      draw: DATA.draw,
    };
    // JSON allows these raw, but some readers break lines at them.
    const escaped = (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`;
    return `${JSON.stringify(row).replace(/[\u0085\u2028\u2029]/g, escaped)}\n`;
  });
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  const name = ["labels", ...(rater.match(/[\p{L}\p{N}]+/gu) ?? [])].join("-");
  element("a", { href, download: `${name}.jsonl` }).click();
}

byId("save").onclick = save;
byId("rater").oninput = (event) => keep("rater", event.target.value);
byId("reset").onclick = () => {
  if (!confirm("Erase your name and answers from this browser? Saved files are kept.")) return;
  withStorage((storage) => storedNames(storage).forEach((name) => storage.removeItem(name)));
  restore();
  go(0);
};
addEventListener("storage", () => {
  restore();
  show();
});
addEventListener("keydown", (event) => {
  // A held key would label criteria that nobody has read.
  if (event.repeat || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === byId("rater")) {
    if (["Enter", "Escape"].includes(event.key)) byId("asking").focus();
    return;
  }
  choices.find(({ keys }) => keys.includes(event.key.toLowerCase()))?.act();
});

restore();
goToUnanswered();
