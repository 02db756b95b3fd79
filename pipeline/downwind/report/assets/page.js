"use strict";
const FIRST_ROWS = 25, MORE_ROWS = 200, FILTER_FROM = 12;
const collator = new Intl.Collator("en", { numeric: true });

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function sortValue(cell) {
  const text = cell.dataset.order ?? cell.firstChild?.textContent ?? "";
  if (!("order" in cell.dataset || cell.classList.contains("n"))) return text;
  return parseFloat(text.replace("−", "-").replaceAll(",", ""));
}

// Filtering, sorting and paging. Missing numbers sort last in both directions.
function enliven(box) {
  const body = box.querySelector("tbody"), headings = [...box.querySelectorAll("th")];
  const rows = [...body.rows, ...(box.querySelector("template")?.content.children ?? [])];
  const filter = element("input", { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" });
  const status = element("span", { role: "status" }), more = element("button", { textContent: "Show more" });
  const texts = new Map();
  let limit = FIRST_ROWS;

  function textOf(row) {
    if (!texts.has(row)) texts.set(row, [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
    return texts.get(row);
  }

  function draw() {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = rows.filter((row) => words.every((word) => textOf(row).includes(word)));
    body.replaceChildren(...found.slice(0, limit));
    for (const row of body.rows) headings.forEach((th, index) => (row.cells[index].dataset.heading = th.textContent));
    status.textContent = `${body.rows.length} of ${found.length} rows`;
    more.hidden = found.length <= limit;
  }

  headings.forEach((heading, index) => {
    const button = element("button", { textContent: heading.textContent, title: "Sort" });
    heading.replaceChildren(button);
    button.onclick = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      const values = new Map(rows.map((row) => [row, sortValue(row.cells[index])]));
      rows.sort((first, second) => {
        const a = values.get(first), b = values.get(second);
        if (typeof a === "string") return sign * collator.compare(a, b);
        return Number.isNaN(a) || Number.isNaN(b) ? Number.isNaN(a) - Number.isNaN(b) : sign * (a - b);
      });
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      draw();
    };
  });
  filter.oninput = draw;
  more.onclick = () => { limit += MORE_ROWS; draw(); };
  if (rows.length > FILTER_FROM) {
    const controls = element("div", { className: "controls" });
    controls.append(filter, status, more);
    box.prepend(controls);
  }
  draw();
}

function reveal(id) {
  const target = document.getElementById(id);
  if (target instanceof HTMLDetailsElement) target.open = true;
}

document.querySelectorAll(".table").forEach(enliven);
for (const link of document.querySelectorAll("a.save")) {
  Object.assign(link, { href: link.closest("figure").querySelector("img").src, download: link.dataset.file });
}
addEventListener("click", (event) => reveal(event.target.closest("a[href^='#']")?.hash.slice(1)));
reveal(location.hash.slice(1));
