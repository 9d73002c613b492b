// Sorts and filters the feature table, and opens the details that a link points to.
const table = document.getElementById("features");
const body = table.tBodies[0];
const headers = [...table.tHead.rows[0].cells];

headers.forEach((header, column) => {
  header.querySelector("button").addEventListener("click", () => {
    const numeric = header.classList.contains("count");
    const before = header.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : !numeric;
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const collator = new Intl.Collator(undefined, { numeric: true });
    const compare = numeric ? (a, b) => a - b : collator.compare;
    const keyed = [...body.rows].map((row) => {
      const cell = row.cells[column];
      return [numeric ? Number(cell.dataset.value ?? -1) : cell.textContent.trim(), row];
    });
    keyed.sort(([a], [b]) => (ascending ? compare(a, b) : compare(b, a)));
    for (const [, row] of keyed) body.append(row);
  });
});

document.getElementById("filter").addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  for (const row of body.rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
});

function open(hash) {
  document.getElementById(hash.slice(1))?.setAttribute("open", "");
}
document.addEventListener("click", (event) => open(event.target.closest("a")?.hash ?? ""));
open(location.hash);
