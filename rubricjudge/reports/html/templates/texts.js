// Draws users' texts. texts.py documents `readable`, `textOf`, `lengthOf`, `searcher` and the trees.

const { readable, textOf, lengthOf, searcher } = (() => {
  // None of these can load or run anything, and no text ever becomes an attribute.
  const TAGS = new Set(
    `p div pre code em strong s blockquote hr ul ol li dl dt dd
     table thead tbody tr th td details summary`.split(/\s+/),
  );
  const JSON_TOKEN = /"(?:[^"\\]+|\\.)*"|\[\]|\{\}|, ?|[[\]{}]/g;
  const DEEPEST_INDENT = 12;
  const lowered = [];

  const isString = (value) => typeof value === "string";
  const partsOf = (number) => TEXTS[number].parts ?? [TEXTS[number].text ?? TEXTS[number]];
  const textOf = (text) => (isString(text) ? text : partsOf(text).map(textOf).join(""));
  const lengthOf = (text) =>
    isString(text) ? text.length : partsOf(text).reduce((sum, part) => sum + lengthOf(part), 0);

  // Each shared part is searched once. A match may also lie across the joint of two parts.
  function searcher(query) {
    const found = new Map();
    const has = (text) => text.toLowerCase().includes(query);
    function look(number) {
      const { parts } = TEXTS[number];
      if (!parts) return (lowered[number] ??= textOf(number).toLowerCase()).includes(query);
      const isText = (part) => typeof part === "number";
      const across = (one, next) =>
        has(textOf(one).slice(-query.length) + textOf(next).slice(0, query.length));
      return parts.some(
        (part, at) => isText(part) && (holds(part) || (isText(parts[at + 1]) && across(part, parts[at + 1]))),
      );
    }
    function holds(number) {
      if (!found.has(number)) found.set(number, look(number));
      return found.get(number);
    }
    return holds;
  }

  // Marks may overlap, so the span is cut wherever any of them starts or ends.
  function marked({ text, marks, offset }, start, end) {
    const inside = marks.flatMap((mark) => [mark.start - offset, mark.end - offset]);
    const cuts = [...new Set([start, ...inside.filter((at) => start < at && at < end), end])];
    cuts.sort((one, other) => one - other);
    return cuts.slice(1).map((to, position) => {
      const from = cuts[position];
      const covering = marks.filter((mark) => mark.start <= offset + from && offset + to <= mark.end);
      if (!covering.length) return text.slice(from, to);
      const className = [...new Set(covering.map((mark) => mark.className ?? ""))].join(" ");
      const title = [...new Set(covering.map((mark) => mark.title).filter(Boolean))].join("\n");
      return element("mark", { className, title, covering }, text.slice(from, to));
    });
  }

  // Only line breaks are added. Parsing it would round long numbers and drop repeated keys.
  function indented(source, start, end) {
    const pieces = [];
    let [depth, from] = [0, start];
    for (const { 0: token, index } of source.text.slice(start, end).matchAll(JSON_TOKEN)) {
      const step = { "[": 1, "{": 1, "]": -1, "}": -1, ",": 0, ", ": 0 }[token];
      if (typeof step !== "number") continue;
      const to = start + index + (step < 0 ? 0 : token.length);
      depth += step;
      pieces.push(...marked(source, from, to), `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`);
      from = to;
    }
    return [...pieces, ...marked(source, from, end)];
  }

  // One at a time, since a long table has more rows than a call can have arguments.
  function filled(parent, children) {
    for (const child of children) parent.append(child);
    return parent;
  }

  function drawNode(node, source) {
    if (isString(node)) return [node];
    if (typeof node === "number") {
      return draw(source.parts[node], source.marks, source.offset + source.starts[node]);
    }
    const [name, ...rest] = node;
    if (!isString(name)) return marked(source, ...node);
    if (name === "json") return indented(source, ...rest);
    if (name === "instead") return draw(rest[0], [], 0);
    const [tag, ...classes] = name.split(".");
    const made = element(TAGS.has(tag) ? tag : "div", {});
    made.classList.add(...classes);
    if (rest[0]?.value !== undefined) made.value = rest.shift().value;
    if (["p", "ul", "ol", "blockquote"].includes(tag)) made.dir = "auto";
    filled(made, rest.flatMap((child) => drawNode(child, source)));
    // Or a wide table would squeeze a sentence to a word a line.
    if (tag === "td" && made.textContent.length > 24) made.classList.add("wordy");
    return [made];
  }

  function draw(number, marks, offset, isRaw = false) {
    const [text, parts] = [textOf(number), partsOf(number)];
    let end = 0;
    const starts = parts.map((part) => (end += lengthOf(part)) - lengthOf(part));
    const source = { text, parts, starts, marks, offset };
    const tree = (!isRaw && TEXTS[number].tree) || [[isRaw ? "pre.raw" : "p", [0, text.length]]];
    return tree.flatMap((node) => drawNode(node, source));
  }

  // Whether anything is laid out, so that the raw text would look different.
  function hasLayout(number) {
    const { tree, parts } = TEXTS[number];
    return Boolean(tree?.some((node) => typeof node !== "number" || hasLayout(parts[node])));
  }

  function readable(number, { title = "", marks = [], ...properties } = {}) {
    const box = element("div", properties);
    box.classList.add("readable");
    const button = element("button", { className: "show-raw", type: "button" }, "Raw text");
    let isRaw = false;
    function show(raw) {
      isRaw = raw;
      button.ariaPressed = String(raw);
      box.replaceChildren();
      filled(box, draw(number, marks, 0, raw));
    }
    // A mark that is only on Markdown's punctuation, or in a stand-in, is in the raw text alone.
    box.pointAt = (mark) => {
      for (const each of box.querySelectorAll("mark")) {
        each.classList.toggle("chosen", each.covering.includes(mark));
      }
      const first = box.querySelector(".chosen");
      if (first) {
        first.closest("details")?.setAttribute("open", "");
        first.scrollIntoView({ block: "nearest", inline: "nearest" });
      } else if (!isRaw) {
        show(true);
        box.pointAt(mark);
      }
    };
    button.onclick = () => show(!isRaw);
    show(false);
    const bar = [title, hasLayout(number) && button].filter(Boolean);
    const head = bar.length ? [element("div", { className: "text-bar" }, ...bar)] : [];
    return element("div", { className: "shown" }, ...head, box);
  }

  return { readable, textOf, lengthOf, searcher };
})();
