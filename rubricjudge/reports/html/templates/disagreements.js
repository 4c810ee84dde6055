// An audit's disagreements, with filters. disagreements.py makes the data.

if (byId("disputes")) {
  const { judges, otherSide, rows, tasks } = JSON.parse(byId("disputes").dataset.listed);
  const AT_ONCE = 10;
  const LONGEST_OPTION = 90;
  const LONGEST_OPEN_PART = 600;
  const KINDS = {
    lenient: `More lenient than ${otherSide}`,
    strict: `Stricter than ${otherSide}`,
    different: "Different",
  };
  const [judge, kind, criterion, search] = ["judge", "kind", "criterion", "search"].map((name) =>
    byId(`dispute-${name}`),
  );
  const line = (className, ...children) => element("p", { className }, ...children);
  const ofJudge = (name) => rows.filter((row) => row.judge === name);
  const option = (value, label, count) =>
    element("option", { value }, `${label} (${count.toLocaleString("en")})`);
  let found = [];

  // The commonest first. A choice that this judge also has stays chosen.
  function offer(select, all, field, labelOf) {
    const [own, chosen, counts] = [ofJudge(judge.value), select.value, new Map()];
    for (const row of own) counts.set(row[field], (counts.get(row[field]) ?? 0) + 1);
    const sorted = [...counts].sort((one, other) => other[1] - one[1]);
    select.replaceChildren(option("", all, own.length));
    for (const [value, count] of sorted) select.append(option(value, labelOf(value), count));
    select.value = sorted.some(([value]) => String(value) === chosen) ? chosen : "";
  }

  function shortened(text) {
    return text.length > LONGEST_OPTION ? `${text.slice(0, LONGEST_OPTION)}…` : text;
  }

  function chooseJudge() {
    offer(kind, "Every kind", "kind", (value) => KINDS[value]);
    offer(criterion, "Every criterion", "criterion", (text) => shortened(textOf(text)));
    filter();
  }

  function matcher(query) {
    const holds = searcher(query);
    const has = (text) => text.toLowerCase().includes(query);
    const inTask = (task) => holds(task.response) || task.context.some(([, text]) => holds(text));
    return (row) =>
      [row.name, row.id].some(has) ||
      [row.criterion, row.more].some(holds) ||
      row.said.some(([who, , why]) => has(who) || holds(why)) ||
      (row.task !== null && inTask(tasks[row.task]));
  }

  function filter() {
    const query = search.value.trim().toLowerCase();
    const isChosen = (select, value) => !select.value || select.value === String(value);
    found = ofJudge(judge.value)
      .filter((row) => isChosen(kind, row.kind) && isChosen(criterion, row.criterion))
      .filter(query ? matcher(query) : Boolean);
    byId("disputes").replaceChildren();
    showMore();
  }

  function showMore() {
    const list = byId("disputes");
    const next = found.slice(list.children.length, list.children.length + AT_ONCE).map(dispute);
    list.append(...next);
    next.forEach(scrollToQuestion);
    const [shown, all] = [list.children.length, found.length].map((n) => n.toLocaleString("en"));
    byId("dispute-count").textContent = found.length ? `Showing ${shown} of ${all}` : "None found";
    byId("dispute-more").hidden = list.children.length === found.length;
  }

  // The judge comes first, and then whoever it differs from.
  function opinion([who, answer, why], place) {
    const name = element("bdi", {}, place ? who : `Judge ${who}`);
    return element(
      "div",
      { className: place ? "opinion" : "opinion judge" },
      line("text", name, ": ", element("b", {}, answer)),
      line("text why", textOf(why)),
    );
  }

  function taskPane(task) {
    const response = responsePart(task, "h3");
    response.classList.add("response");
    return element("div", {}, ...contextParts(task, LONGEST_OPEN_PART), response);
  }

  function dispute(row) {
    const chip = element("span", { className: "chip unknown" }, row.kind);
    const place = element("bdi", {}, [`Task ${row.name}`, row.id].filter(Boolean).join(" · "));
    const opinions = element("div", {}, ...row.said.map(opinion));
    const panes = row.task === null ? [opinions] : [taskPane(tasks[row.task]), opinions];
    return element(
      "article",
      { className: "dispute" },
      line("note", chip, " ", place),
      line("text statement", textOf(row.criterion)),
      line("text note", textOf(row.more)),
      element("div", { className: "sides" }, ...panes),
    );
  }

  judge.append(...judges.map((name) => option(name, name, ofJudge(name).length)));
  judge.hidden = judges.length < 2;
  judge.oninput = chooseJudge;
  kind.oninput = criterion.oninput = search.oninput = filter;
  byId("dispute-more").onclick = showMore;
  chooseJudge();
}
