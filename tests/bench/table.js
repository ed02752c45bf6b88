/** Prints a Markdown table. A number gets about three digits. */
export function table(headings, rows) {
  const row = (cells) =>
    console.log(`| ${cells.map((cell) => (typeof cell === "number" ? short(cell) : cell)).join(" | ")} |`);
  row(headings);
  console.log(`|${"---|".repeat(headings.length)}`);
  rows.forEach(row);
  console.log();
}

export const short = (number) => (number < 20 ? number.toFixed(1) : Math.round(number).toLocaleString("en"));

/** Times `work` again and again, and gives the median and the 95th percentile in milliseconds. */
export async function sample(count, work, before = () => {}) {
  const times = [];
  for (let turn = 0; turn < count; turn++) {
    await before();
    const start = performance.now();
    await work(turn);
    times.push(performance.now() - start);
  }
  times.sort((a, b) => a - b);
  return { median: times[Math.ceil(count / 2) - 1], p95: times[Math.ceil(count * 0.95) - 1] };
}
