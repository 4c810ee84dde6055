// Who is labelling. Every visit starts here, so that a name is never typed into the shortcuts.

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const answersText = ({ answers }) => counted(answers, "answer");

function showScreen(name) {
  byId("welcome").hidden = name === "labelling";
  for (const id of ["naming", "whose"]) byId(id).hidden = id !== name;
  for (const id of ["standing", "actions", "reading", "asking"]) byId(id).hidden = name !== "labelling";
}

function welcome(latest) {
  rater = null;
  showScreen("naming");
  listRaters();
  const submit = () => claim(latest, tidied(byId("rater").value));
  byId("start").onclick = singleClick(submit);
  byId("rater").onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing || event.repeat) return;
    event.preventDefault(); // or it would also press the button that gets the focus
    submit();
  };
  byId("rater").value = latest.name;
  byId("rater").focus();
  byId("rater").select();
}

function listRaters() {
  const rows = Rater.all().filter((each) => each.answers).map(raterRow);
  const title = rows.length ? [element("h2", {}, "Kept in this browser")] : [];
  byId("raters").replaceChildren(...title, ...rows);
}

function raterRow(each) {
  const who = each.name || "No name";
  const erase = () => {
    if (!confirm(`Erase ${answersText(each)} (${who}) from this browser? Saved files are kept.`)) return;
    each.erase();
    welcome(Rater.last());
  };
  return element(
    "div",
    { className: "buttons" },
    element("p", {}, element("bdi", {}, who), element("span", { className: "dim" }, ` · ${answersText(each)}`)),
    element("button", { onclick: singleClick(() => begin(each, each.name)) }, "Continue"),
    element("button", { onclick: singleClick(erase) }, "Erase"),
  );
}

// A new name may be a new rater, or the same one mending theirs. Only they can say which.
function claim(latest, name) {
  const known = Rater.named(name);
  const beginApart = () => begin(known ?? Rater.added(), name);
  if (known?.answers || !latest.answers || !name) return beginApart();
  const by = latest.name ? `by ${latest.name}` : "with no name";
  byId("earlier").textContent = `This browser has ${answersText(latest)} ${by}. Is that your work?`;
  byId("mine").textContent = `Yes, rename it to ${name}`;
  byId("mine").onclick = singleClick(() => {
    known?.erase();
    begin(latest, name);
  });
  byId("not-mine").onclick = singleClick(beginApart);
  showScreen("whose");
  byId("not-mine").focus();
}

function begin(chosen, name) {
  [rater, raterName, shownTask] = [chosen, name, null];
  rater.begin(name);
  byId("change").replaceChildren(name ? element("bdi", {}, `Rater: ${name}`) : "Add your name");
  showScreen("labelling");
  go(items.findIndex(isUnseen));
}

// Another tab may have added answers, or renamed or erased this rater.
addEventListener("storage", () => {
  restore();
  if (!rater) listRaters();
  else if (rater.get(NAME) === raterName) show();
  else welcome(rater);
});

byId("change").onclick = singleClick(() => welcome(rater));
byId("about").textContent =
  `You will read ${counted(DATA.tasks.length, "response")}, and answer ` +
  `${counted(items.length, "question")}. This browser keeps your progress.`;
restore();
welcome(Rater.last());
