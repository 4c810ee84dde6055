// One question at a time. label_welcome.js chooses the rater, and label_raters.js keeps their work.

const SKIP = null;
const DOUBLE_CLICK_MS = 400;
const LONGEST_OPEN_PART = 2000;
const items = DATA.tasks.flatMap((task, number) =>
  task.criteria.map((criterion, position) => {
    const { id, text, levels } = criterion;
    const key = JSON.stringify([task.id, task.sample, id, text, levels].concat(task.model ?? []));
    return { task, number, criterion, position, key };
  }),
);
let rater = null; // until someone starts
let raterName = "";
let at = 0;
let shownTask = null;
let choices = [];
let lastClick = -Infinity;

// After a click another button is under the pointer, so a double click would press that too.
// Not every phone counts taps in `detail`, hence the clock. A key's `detail` is 0.
function singleClick(act) {
  return ({ detail }) => {
    if (detail > 1 || (detail && performance.now() - lastClick < DOUBLE_CLICK_MS)) return;
    if (detail) lastClick = performance.now();
    act();
  };
}

// Answering

const isUnseen = (item) => rater.get(item.key) === undefined;
const isLabelled = (item) => (rater.get(item.key) ?? SKIP) !== SKIP;
const commentOn = (item) => rater.commentOn(item.key).trim();

function go(position) {
  at = position < 0 ? items.length : position;
  show();
  byId("asking").focus({ preventScroll: true });
}

// Someone who went back to a label steps on by one. Anyone else passes over what is finished.
function answer(label) {
  const wentBack = isLabelled(items[at]);
  rater.set(items[at].key, label);
  const next = items.findIndex((item, place) => place > at && (wentBack || !isLabelled(item)));
  go(next < 0 ? items.findIndex(isUnseen) : next);
}

function removeLabel() {
  rater.set(items[at].key, SKIP);
  go(at);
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
  byId("context").replaceChildren(...contextParts(task, LONGEST_OPEN_PART));
  byId("answer").replaceChildren(responsePart(task, "h2", { id: "response" }));
  byId("context").scrollTop = byId("answer").scrollTop = 0;
  scrollToQuestion(byId("context"));
  scrollTo(0, 0);
}

function ask(place, statement, question, isPenalty = false, more = "") {
  byId("more").textContent = more;
  byId("place").textContent = place;
  byId("criterion").textContent = statement;
  byId("question").textContent = question;
  byId("question").className = isPenalty ? "warning" : "dim";
}

function showItem(item) {
  const { task, number, criterion, position, key } = item;
  showTask(task);
  const place = [
    `Task ${number + 1} of ${DATA.tasks.length} (${task.name})`,
    `criterion ${position + 1} of ${task.criteria.length}`,
    ...criterion.path,
  ];
  const { text, more, when, penalty } = criterion;
  ask(place.join(" · "), text, questionFor(criterion), penalty, more);
  byId("comment").value = rater.commentOn(key);
  const others = when ? [{ keys: ["x"], text: "It doesn't apply", label: "not applicable" }] : [];
  const given = rater.get(key) ?? SKIP;
  return [
    ...[...answersFor(criterion), ...others].map((choice) => ({
      ...choice,
      pressed: given === choice.label,
      act: () => answer(choice.label),
    })),
    { keys: ["s"], text: given === SKIP ? "Skip" : "Keep it", act: () => answer(given) },
    ...(given === SKIP ? [] : [{ keys: [], text: "Remove the label", act: removeLabel }]),
  ];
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
  const made = element("button", { onclick: singleClick(act) }, ...hint, text);
  if (pressed !== undefined) Object.assign(made, { className: "answer", ariaPressed: pressed });
  return made;
}

function show() {
  const labelled = items.filter(isLabelled).length;
  const skipped = items.filter((item) => rater.get(item.key) === SKIP).length;
  Object.assign(byId("progress"), { max: items.length, value: labelled + skipped });
  byId("count").textContent =
    `${labelled} of ${items.length} labelled` + (skipped ? `, ${skipped} skipped` : "");
  byId("save").disabled = !labelled;
  byId("reading").hidden = byId("commenting").hidden = at === items.length;
  choices = at === items.length ? showEnd() : showItem(items[at]);
  if (at > 0) choices.push({ keys: ["b"], text: "Back", act: () => go(at - 1) });
  byId("choices").replaceChildren(...choices.map(button));
}

// A comment on a skipped criterion is saved too, with a blank label.
function save() {
  const worthSaving = items.filter((item) => isLabelled(item) || commentOn(item));
  const lines = worthSaving.map((item) => {
    const { task, criterion, key } = item;
    const row = {
      task_id: task.id,
      sample: task.sample,
      model: task.model,
      criterion: criterion.id,
      criterion_text: criterion.text,
      label: rater.get(key) ?? SKIP,
      reason: commentOn(item) || undefined,
      rater: raterName || null,
      response_hash: task.hash,
      draw: DATA.draw,
    };
    // JSON allows these raw, but some readers break lines at them.
    const escaped = (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`;
    return `${JSON.stringify(row).replace(/[\u0085\u2028\u2029]/g, escaped)}\n`;
  });
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  const name = ["labels", ...(raterName.match(/[\p{L}\p{N}]+/gu) ?? [])].join("-");
  element("a", { href, download: `${name}.jsonl` }).click();
}

// Keys

const isLetter = ({ key }) => /^\p{L}$/u.test(key);

function onCommentKey(event) {
  if (event.key !== "Escape" && (event.key !== "Enter" || event.shiftKey)) return;
  event.preventDefault();
  byId("asking").focus({ preventScroll: true });
}

// A capital, or a letter that is never a shortcut, starts a comment, so that words give no labels.
function onShortcut(event) {
  const key = event.key.toLowerCase();
  if (isLetter(event) && (event.shiftKey || !"ymnuxsb".includes(key)) && at < items.length) {
    if (key === "c" && !event.shiftKey) event.preventDefault();
    byId("comment").focus();
  } else if (!event.repeat) choices.find(({ keys }) => keys.includes(key))?.act();
}

addEventListener("keydown", (event) => {
  if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  // A held key would answer questions that nobody has read.
  if (event.repeat && event.key === "Enter") event.preventDefault();
  else if (event.target === byId("comment")) onCommentKey(event);
  else if (rater) onShortcut(event);
  else if (isLetter(event)) byId("rater").focus();
});

byId("save").onclick = singleClick(save);
byId("comment").oninput = (event) => rater.comment(items[at].key, event.target.value);
