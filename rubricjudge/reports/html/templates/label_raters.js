// Each rater's name, answers and comments, kept in the browser.
//
// A rater is a number, and their name is one of their entries, so mending it moves no answer.
// Each answer is an entry of its own, so that two tabs can't overwrite each other's work.

const SERIES = `rubricjudge:${DATA.series}`;
const LAST_RATER = `${SERIES}/last`;
const NAME = "rater";
// A copy of the storage, which also serves where the browser won't keep anything.
const kept = new Map();

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    byId("notice").textContent = "This browser isn't keeping your progress. Save before you leave.";
    window.onbeforeunload = (event) => event.preventDefault();
  }
}

function keep(key, value) {
  if (value === undefined) kept.delete(key);
  else kept.set(key, value);
  withStorage((storage) =>
    value === undefined ? storage.removeItem(key) : storage.setItem(key, JSON.stringify(value)),
  );
}

function restore() {
  withStorage((storage) => {
    const keys = Object.keys(storage).filter((key) => key.startsWith(SERIES));
    kept.clear();
    for (const key of keys) kept.set(key, JSON.parse(storage.getItem(key)));
  });
}

// As `audit` compares names.
const tidied = (name) => name.normalize("NFC").trim().replace(/\s+/g, " ");

class Rater {
  // Rater 0 has the keys of pages that knew only one rater, so what those kept still opens.
  constructor(number) {
    this.number = number;
    this.prefix = number ? `${SERIES}/${number}:` : `${SERIES}:`;
  }

  static all() {
    const count = kept.get(`${SERIES}/raters`) ?? 1;
    return Array.from({ length: count }, (_, number) => new Rater(number));
  }

  static last() {
    return new Rater(kept.get(LAST_RATER) ?? 0);
  }

  static named(name) {
    return Rater.all().find((rater) => rater.keys.length && rater.name === name);
  }

  static added() {
    const all = Rater.all();
    const unused = all.find((rater) => !rater.keys.length);
    if (!unused) keep(`${SERIES}/raters`, all.length + 1);
    return unused ?? new Rater(all.length);
  }

  get keys() {
    return [...kept.keys()].filter((key) => key.startsWith(this.prefix));
  }

  get name() {
    return tidied(this.get(NAME) ?? "");
  }

  // The criteria answered or commented on, in any draw of the series.
  get answers() {
    const work = this.keys.filter((key) => key !== this.prefix + NAME);
    return new Set(work.map((key) => key.replace(/:comment$/, ""))).size;
  }

  get(key) {
    return kept.get(this.prefix + key);
  }

  set(key, value) {
    keep(this.prefix + key, value);
  }

  commentOn(key) {
    return this.get(`${key}:comment`) ?? "";
  }

  comment(key, text) {
    this.set(`${key}:comment`, text || undefined);
  }

  begin(name) {
    this.set(NAME, name);
    keep(LAST_RATER, this.number);
  }

  erase() {
    for (const key of this.keys) keep(key, undefined);
  }
}
