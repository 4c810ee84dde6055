// One open task: its prompt, its response and its verdicts.

const OUTCOME_TONES = { pass: "good", fail: "bad", unsettled: "unknown" };
const LONGEST_OPEN_PROMPT = 900;
// Each verdict goes under the first heading that fits it.
const SECTIONS = [
  ["Failed", (verdict) => verdict.tone === "bad"],
  ["Errors", (verdict) => verdict.error],
  ["Unknown", (verdict) => verdict.tone === "unknown"],
  ["Passed", (verdict) => verdict.tone === "good"],
  ["Not applicable", () => true],
];
const EVIDENCE = {
  met: "Evidence that it is met",
  unmet: "Evidence that it falls short",
  avoided: "Evidence on a penalty",
  incurred: "Evidence of a penalty",
};

const outcomeChip = (task) => chip(task.outcome, OUTCOME_TONES[task.outcome] ?? "");

function taskParts(task) {
  const scores = [`score ${task.score}`, task.expected].filter(Boolean).join(" · ");
  const score = element("span", { className: "note" }, scores);
  const marks = task.verdicts.flatMap((verdict) => marksOf(verdict, verdict.penalty));
  const sections = verdictSections(task);
  const onclick = () => scrollTo(0, 0);
  return [
    element("button", { id: "to-list", onclick }, "↑ List"),
    element("h2", {}, element("bdi", {}, task.name), outcomeChip(task), score),
    element("p", { id: "to-verdicts" }, ...sections.map(sectionButton)),
    element(
      "div",
      { className: "panes" },
      element("div", { className: "reading fading" }, ...reading(task, marks)),
      element("div", { id: "verdicts" }, ...sections),
    ),
  ];
}

// The prompt, the response and the rest

function reading(task, marks) {
  const heading = (words) => element("h3", {}, words);
  const [, prompt] = task.context.find(([title]) => title === "Prompt") ?? [];
  const response = { title: heading("Response"), marks, id: "response", tabIndex: 0 };
  const parts = [
    prompt !== undefined && promptPart(prompt, heading("Prompt"), textOf(task.promptEnding)),
    task.notice && prose(task.notice, "banner"),
    lengthOf(task.response) && readable(task.response, response),
    ...task.context.filter(([title]) => title !== "Prompt").map((each) => foldedText(...each)),
  ];
  return parts.filter(Boolean);
}

function promptPart(text, title, ending) {
  if (lengthOf(text) <= LONGEST_OPEN_PROMPT) return readable(text, { title, id: "prompt" });
  const whole = foldedText("The whole prompt", text);
  return element("div", { id: "prompt" }, title, whole, prose(ending, "ending"));
}

// It may be a whole book, so it is drawn when it is first opened.
function foldedText(title, text) {
  const length = lengthOf(text);
  const size = length > LONGEST_OPEN_PROMPT ? ` (${counted(length, "character")})` : "";
  const fold = folded(title + size, []);
  fold.className = "context";
  const fill = () => fold.append(readable(text, { tabIndex: 0, className: "fading" }));
  fold.addEventListener("toggle", fill, { once: true });
  return fold;
}

// Evidence

function evidenceKind({ tone }, isPenalty) {
  if (isPenalty) return tone === "bad" ? "incurred" : "avoided";
  return tone === "good" ? "met" : "unmet";
}

// The quotes themselves become the marks, so that a quote's button can point at its own.
function marksOf(verdict, isPenalty) {
  const className = evidenceKind(verdict, isPenalty);
  const quotes = verdict.quotes ?? [];
  for (const quote of quotes) Object.assign(quote, { className, title: EVIDENCE[className] });
  const ofVotes = (verdict.votes ?? []).flatMap((vote) => marksOf(vote, isPenalty));
  return [...quotes.filter((quote) => quote.end), ...ofVotes];
}

function quoteEntry(quote, task) {
  const className = `quote ${quote.className}`;
  const isPenalty = ["incurred", "avoided"].includes(quote.className);
  const about = [isPenalty && quote.title, quote.file && `In ${quote.file}`].filter(Boolean);
  const note = about.map((words) => element("span", { className: "note" }, words));
  const words = quote.end ? textOf(task.response).slice(quote.start, quote.end) : quote.text;
  const parts = [...note, element("span", { className: "text" }, words)];
  if (!quote.end) return element("blockquote", { className }, ...parts);
  const onclick = () => byId("response").pointAt(quote);
  return element("button", { className, title: "Show in the response", onclick }, ...parts);
}

// Verdicts

// What fails the task comes before an optional criterion that fails.
function verdictSections(task) {
  const verdicts = [...task.verdicts].sort((one, other) => !other.optional - !one.optional);
  return SECTIONS.flatMap((section) => {
    const own = verdicts.filter((verdict) => SECTIONS.find(([, fits]) => fits(verdict)) === section);
    const heading = element("h3", {}, `${section[0]} (${own.length.toLocaleString("en")})`);
    const entries = own.map((verdict) => verdictEntry(verdict, task));
    return own.length ? [element("section", { tone: own[0].tone }, heading, ...entries)] : [];
  });
}

// Where the verdicts are under the response, these lead to them.
function sectionButton(section) {
  const properties = { className: `chip ${section.tone}`, onclick: () => section.scrollIntoView() };
  return element("button", properties, section.firstChild.textContent);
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
