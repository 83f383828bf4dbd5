// Click a column's heading to sort by it. Empty cells stay last either way.
const collator = new Intl.Collator(undefined, { numeric: true });
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = heading.closest("table").tBodies[0];
    const keyed = [...body.rows].map((row) => {
      const cell = row.cells[heading.cellIndex];
      return { row, key: cell.dataset.value ?? cell.textContent.trim() };
    });
    keyed.sort((a, b) => {
      if (!a.key || !b.key) return !a.key - !b.key;
      const difference = a.key - b.key;
      return sign * (Number.isNaN(difference) ? collator.compare(a.key, b.key) : difference);
    });
    body.replaceChildren(...keyed.map((each) => each.row));
  });
}

for (const picture of document.querySelectorAll("figure img")) {
  picture.addEventListener("click", () => picture.parentElement.classList.toggle("large"));
}

for (const button of document.querySelectorAll("button.save")) {
  button.addEventListener("click", () => {
    const figure = button.closest("figure");
    const chart = figure.querySelector("svg").cloneNode(true);
    // Its links to the inputs' pages would lead nowhere from the saved file.
    for (const link of chart.querySelectorAll("a")) link.replaceWith(...link.childNodes);
    const text = new XMLSerializer().serializeToString(chart);
    const link = document.createElement("a");
    link.href = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(text)}`;
    link.download = `${figure.dataset.name}.svg`;
    link.click();
  });
}
