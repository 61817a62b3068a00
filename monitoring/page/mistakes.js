// A classifier's confusion matrix and its worst mistakes, as mistakes.cpp describes them.

const [mostInFull, mostChosen, mostPairs] = [80, 40, 12];
const named = (text) => html("bdi", { title: text }, text);
const percent = (share) => (Number.isFinite(share) ? `${figure(100 * share, 3)}%` : "–");

/** Rows under headings, of which the last is a number's. */
function listRows(headings, rows) {
  const cells = (tag) => (cell, i) => html(tag, i === headings.length - 1 ? { class: "number" } : {}, cell);
  return [html("tr", {}, ...headings.map(cells("th"))), ...rows.map((row) => html("tr", {}, ...row.map(cells("td"))))];
}

/** All classes if they fit. Else those that were searched for, and the two of each pair, the most confused first. */
function chosenClasses(classes, pairs, found) {
  if (!found && classes.length <= mostInFull) return classes;
  const ofPairs = pairs.flatMap(({ label, prediction }) => [label, prediction]);
  return [...new Set([...(found ?? []), ...ofPairs, ...(found ? [] : classes)])].slice(0, mostChosen);
}

function matrixTable(shown, pairs, hasOthers) {
  const counts = new Map(pairs.map(({ label, prediction, count }) => [`${label.number} ${prediction.number}`, count]));
  const countOf = (row, column) => (row === column ? row.right : (counts.get(`${row.number} ${column.number}`) ?? 0));
  const cell = (row, column, count) => {
    if (count === 0) return html("td");
    const share = count / row.samples;
    const depth = column === row ? 60 * share : 14 + 56 * Math.sqrt(share); // So that a rare mistake still shows.
    const title = `${row.name} → ${column?.name ?? "other classes"}: ${whole(count)} of ${whole(row.samples)} (${percent(share)})`;
    return html("td", { style: `--share: ${depth}%`, tone: column === row ? "blue" : "red", title }, brief(count));
  };
  const line = (row) => {
    const cells = shown.map((column) => cell(row, column, countOf(row, column)));
    if (hasOthers) cells.push(cell(row, null, row.samples - sum(shown.map((column) => countOf(row, column)))));
    const recall = html("th", { class: "recall" }, percent(row.right / row.samples));
    return html("tr", {}, html("th", { scope: "row" }, named(row.name)), ...cells, recall);
  };
  const headings = [...shown.map(({ name }) => named(name)), ...(hasOthers ? [html("bdi", {}, html("i", {}, "others"))] : [])];
  const corner = html("th", { class: "corner" }, "predicted →\nlabel ↓");
  const top = [corner, ...headings.map((name) => html("th", { scope: "col" }, name)), html("th", { class: "corner" }, "right")];
  const size = Math.max(Math.min(Math.floor(760 / shown.length), 64), 13);
  const style = `--cell: ${size}px; --type: ${Math.min(Math.floor(0.7 * size), 13)}px`;
  return html("table", { style }, html("tr", {}, ...top), ...shown.map(line));
}

function drawConfusion({ step, samples, classes, confusions }, search) {
  const byNumber = new Map(classes.map((each) => [each.number, each]));
  const all = confusions.map(([label, prediction, count]) => {
    return { label: byNumber.get(label), prediction: byNumber.get(prediction), count };
  });
  const found = search ? new Set(classes.filter(({ name }) => name.toLowerCase().includes(search))) : null;
  const pairs = all.filter(({ label, prediction }) => !found || found.has(label) || found.has(prediction));
  const shown = chosenClasses(classes, pairs, found);
  const isPart = shown.length < classes.length;

  const which = found ? "those found, and what they are confused with" : "the most confused";
  const part = isPart ? `; ${shown.length} of ${whole(classes.length)} classes: ${which}` : "";
  $("confusion-note").textContent = `${whole(samples)} held-out samples at step ${whole(step)}${part}`;
  $("find-class").hidden = classes.length <= mostPairs;
  $("matrix").replaceChildren(shown.length > 0 ? matrixTable(shown, all, isPart) : "No class has such a name.");
  const row = ({ label, prediction, count }) => [named(label.name), named(prediction.name), `${whole(count)} of ${whole(label.samples)}`];
  $("confused").hidden = pairs.length === 0 || classes.length <= 2;
  $("confused").replaceChildren(...listRows(["Most often, the label", "was taken for", "Samples"], pairs.slice(0, mostPairs).map(row)));
}

/** Without the folder that all places have in common, which the heading names. */
function drawWorst({ classes, mistakes }) {
  let folder = mistakes[0]?.place.match(/^.*\//s)?.[0] ?? "";
  while (folder && !mistakes.every(({ place }) => place.startsWith(folder))) folder = folder.replace(/[^/]*\/$/, "");
  const wrong = sum(classes.map(({ samples, right }) => samples - right));
  const note = `${whole(mistakes.length)} of ${whole(wrong)}, those whose label got the least probability`;
  $("worst-note").replaceChildren(html("span", {}, note, ...(folder ? ["; in ", named(folder)] : [])));

  const columns = [
    ["Where", ({ place }) => named(place.slice(folder.length))],
    ...(mistakes.some(({ excerpt }) => excerpt) ? [["Sample", ({ excerpt }) => html("bdi", {}, excerpt)]] : []),
    ["Label", ({ label }) => named(label)],
    ["Prediction", ({ prediction }) => named(prediction)],
    ["Its probability", ({ probability }) => percent(probability ?? NaN)],
  ];
  const rows = mistakes.map((mistake) => columns.map(([, cell]) => cell(mistake)));
  $("mistakes").replaceChildren(...listRows(columns.map(([name]) => name), rows));
}

let drawnMistakes; // A live page draws each second, and thousands of cells take their time.

function drawMistakes({ mistakes }) {
  $("confusion").hidden = !mistakes;
  $("worst").hidden = !mistakes?.mistakes.length;
  const search = $("find-class").firstChild;
  search.oninput = () => drawConfusion(mistakes, search.value.trim().toLowerCase());
  if (!mistakes || drawnMistakes === JSON.stringify(mistakes)) return;
  drawnMistakes = JSON.stringify(mistakes);
  search.oninput();
  drawWorst(mistakes);
}
