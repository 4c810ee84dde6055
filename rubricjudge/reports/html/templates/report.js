// What every report page has. Those with a Tasks view add the scripts that tasks.py names.

const chip = (word, tone) => element("span", { className: `chip ${tone}` }, word);
const prose = (text, more = "") => element("p", { className: `text ${more}` }, text);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function folded(title, children, open = false) {
  return element("details", { open }, element("summary", {}, title), ...children);
}

byId("field")?.addEventListener("input", ({ target }) => {
  document.querySelectorAll(".by-field").forEach((table, position) => {
    table.hidden = position !== target.selectedIndex;
  });
});
