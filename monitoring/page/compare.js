// Draws what comparison.cpp writes: a table of facts, and for each curve that any run has, a chart with them all.

const { facts, caveat, runs } = JSON.parse($("data").textContent);

/** The report's own colours first, and then hues that lie far from those before. */
function toneOf(number) {
  const own = ["blue", "orange", "green", "red", "violet"];
  if (number < own.length) return own[number];
  document.documentElement.style.setProperty(`--run-${number}`, `hsl(${(number * 137.5 + 215) % 360} 60% 48%)`);
  return `run-${number}`;
}

/** By their titles. */
function curvesOf({ points, metrics, figures }) {
  const column = (index) => points.map((point) => [point[0], point[index]]);
  return new Map([
    ...metrics.map(({ name, points }) => [`Held-out ${name}`, { points, dots: true }]),
    ["Training loss", { points: thinned(column(4), 200) }],
    ...figures.map(({ name, points }) => [`Training ${name}`, { points: thinned(points, 200) }]),
    ["Learning rate", { points: column(8) }],
    ["Gradient norm", { points: thinned(column(7), 200) }],
  ]);
}

/** A column for each run while they are few, and else a row. */
function drawFacts() {
  const rows = facts.map((row) => row.map((cell) => html("bdi", {}, cell)));
  runs.forEach((run, i) => (rows[0][i + 1] = html("label", { tone: run.tone }, run.box, rows[0][i + 1])));
  const [top, ...rest] = runs.length > Math.max(facts.length / 2, 5) ? rows[0].map((_, i) => rows.map((row) => row[i])) : rows;
  const line = ([name, ...cells]) => html("tr", {}, html("th", { scope: "row" }, name), ...cells.map((cell) => html("td", {}, cell)));
  $("facts").replaceChildren(html("tr", {}, ...top.map((cell) => html("th", {}, cell))), ...rest.map(line));
}

function draw() {
  const chosen = runs.filter((run) => run.box.checked);
  const cards = [...new Set(runs.flatMap((run) => [...run.curves.keys()]))].flatMap((title) => {
    const drawn = chosen.filter((run) => run.curves.get(title)?.points.length > 0);
    return drawn.length > 0 ? [{ title, drawn, host: html("div", { class: "chart" }) }] : [];
  });
  const legend = (drawn) => html("span", { class: "legend" }, ...drawn.map(({ name, tone }) => key(name, tone)));
  const heading = ({ title, drawn }) => html("h2", {}, title, ...(drawn.length <= 8 ? [legend(drawn)] : []));
  $("charts").replaceChildren(...cards.map((card) => html("section", { class: "card" }, heading(card), card.host)));
  for (const { title, drawn, host } of cards) {
    const series = drawn.map(({ name, tone, curves }) => ({ name, tone, ...curves.get(title) }));
    const marks = drawn.filter((run) => run.origin > 0).map((run) => branchMark(run.origin, `${run.name} began here`));
    const end = Math.max(...series.map(({ points }) => points.at(-1)[0]), 1);
    // A run that has gone on from another has the same start, which the earlier one keeps in its own colour.
    chart(host, { series: series.reverse(), end, marks, logarithmic: $("logarithmic").checked && title.endsWith(" loss") });
  }
}

runs.forEach((run, i) => {
  Object.assign(run, { tone: toneOf(i), curves: curvesOf(run), box: html("input", { type: "checkbox", checked: "" }) });
});
document.title = $("name").textContent = runs.length === 1 ? "1 run" : `${runs.length} runs compared`;
$("caveat").hidden = !caveat;
$("caveat").textContent = caveat;
drawFacts();
draw();
addEventListener("resize", draw);
addEventListener("change", draw);
