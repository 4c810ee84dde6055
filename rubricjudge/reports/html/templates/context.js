// Draws what context.py describes: a response, and what it answers.

// Each part folds. One that is closed may be a whole book, so it is drawn when it is first opened.
function contextParts({ context }, longestOpen) {
  return context.map(([title, text]) => {
    const isLong = lengthOf(text) > longestOpen;
    const className = isLong ? "context-part lengthy" : "context-part";
    const part = element("details", { className }, element("summary", {}, title));
    const fill = () => part.children.length > 1 || part.append(readable(text, { tabIndex: 0 }));
    part.classList.toggle("prompt", title === "Prompt");
    part.open = title === "Prompt" || !isLong;
    if (part.open) fill();
    else part.ontoggle = fill;
    return part;
  });
}

// A long prompt opens at its end, since a question follows its context. It must be on the page.
function scrollToQuestion(parent) {
  const box = parent.querySelector(".lengthy.prompt .readable");
  box?.scrollTo(0, box.scrollHeight);
}

function responsePart({ response }, heading, properties) {
  const title = element(heading, {}, "Response");
  if (lengthOf(response)) return readable(response, { title, tabIndex: 0, ...properties });
  return element("div", {}, title, element("p", { className: "dim" }, "It has no text."));
}
