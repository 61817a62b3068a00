// Draws what report.cpp writes, and asks for it again for as long as the job runs.

const phases = [["data", "orange"], ["compute", "blue"], ["reduce", "green"], ["wait", "grey"]];
const stateTones = { training: "green", finished: "blue", failed: "red", unreachable: "red", stopped: "faint" };
const endStates = ["finished", "stopped", "failed"];

function unpack(data) {
  const points = data.points.map(([step, time, samples, workers, loss, least, most, norm, rate]) => {
    return { step, time, samples, workers, loss, least, most, norm, rate };
  });
  const marks = [...data.own_marks, ...data.logged_marks].map(([kind, step, time, text, workers, more]) => {
    const crowd = more > 0 ? ` (and ${whole(more)} more)` : "";
    return { kind, step, time, text: text + crowd, workers: kind === "started" ? 0 : workers };
  });
  marks.sort((one, other) => one.time - other.time);

  // `ran` is the time for which the job had run, which leaves out the pauses before its starts.
  const moments = [...marks, ...points].sort((one, other) => one.time - other.time);
  let [ran, last] = [0, moments[0]?.time ?? data.time];
  for (const moment of moments) {
    if (moment.kind !== "started") ran += moment.time - last;
    [moment.ran, last] = [ran, moment.time];
  }
  return { ...data, points, marks, ran: ran + Math.max(data.time - last, 0) };
}

function drawHeader(run) {
  document.title = `${run.name}: ${run.state}`;
  $("name").textContent = run.name;
  filled($("state"), { tone: stateTones[run.state] ?? "orange" }, []).textContent = run.state;
  $("message").textContent = run.message;
  const when = new Date(1000 * run.time);
  $("updated").textContent = run.live ? `live, ${when.toLocaleTimeString()}` : `as of ${when.toLocaleString()}`;
  $("progress").firstChild.style.width = `${(100 * run.step) / run.last_step}%`;
  $("progress").setAttribute("aria-valuenow", Math.floor((100 * run.step) / run.last_step));
  if ($("job").textContent !== run.job) $("job").textContent = run.job;
}

function drawOrigin({ origin }) {
  $("origin").hidden = !origin;
  if (!origin) return;
  const changes = Object.entries(origin.earlier).map(([name, value]) => `${name} was ${value || "unset"}`);
  const where = changes.length > 0 ? `, where ${changes.join(", ")}` : "";
  $("origin").replaceChildren(`Goes on from step ${whole(origin.step)} of `, html("bdi", {}, origin.folder), `${where}.`);
}

function drawFigures(run) {
  const ended = endStates.includes(run.state);
  const training = run.state === "training" && run.speed > 0;
  const speed = training ? run.speed : sum(run.points.map((point) => point.samples)) / run.ran;
  const scored = run.metrics.filter((metric) => metric.points.length > 0);
  const figures = [
    ["Step", whole(run.step), `of ${whole(run.last_step)}`],
    ["Loss", figure(run.points.at(-1)?.loss)],
    ...(scored.length > 1 ? scored.filter(({ name }) => name !== "loss").slice(0, 2) : scored).map(({ name, points }) => [`Held-out ${name}`, figure(points.at(-1)[1])]),
    [training ? "Samples a second" : "Samples a second, over all", figure(speed, 3)],
    ...(run.tokens_a_sample > 0 ? [[training ? "Tokens a second" : "Tokens a second, over all", figure(speed * run.tokens_a_sample, 3)]] : []),
    ...(run.environment_steps_a_sample > 0 ? [[`Environment steps a second${training ? "" : ", over all"}`, figure(speed * run.environment_steps_a_sample, 3)]] : []),
    ...(run.share_of_peak > 0 ? [["Share of peak", `${figure(100 * run.share_of_peak, 3)}%`, training ? "" : "in the last steps"]] : []),
    ["Workers", whole(ended ? (run.points.at(-1)?.workers ?? 0) : run.slots.filter((slot) => slot.pid).length)],
    ["Recoveries", whole(run.recoveries), run.starts > 1 ? "in this start" : ""],
    ["Checkpoint", run.saved > 0 ? `step ${whole(run.saved)}` : "none"],
    ["Time", duration(Math.round(run.ran)), training ? `${duration(Math.round(run.seconds_left))} left` : ""],
  ];
  $("figures").replaceChildren(
    ...figures.map(([name, value, note = ""]) =>
      html("div", {}, html("dt", {}, name), html("dd", {}, value, " ", html("small", {}, note))),
    ),
  );
}

/** The first few stand beside the large chart, and the others below it. */
function drawSmallCurves(curves, end) {
  const hosts = curves.map(() => html("div", { class: "chart" }));
  const title = ({ name, points }) => html("h2", {}, name, html("span", { class: "latest" }, figure(points.at(-1)?.[1])));
  const cards = curves.map((each, i) => html("section", { class: "card" }, title(each), hosts[i]));
  const beside = cards.length <= 6 ? cards.length : 4;
  $("curves").replaceChildren(...cards.slice(0, beside));
  $("more-curves").replaceChildren(...cards.slice(beside));
  $("more-curves").hidden = cards.length === beside;
  curves.forEach((each, i) => chart(hosts[i], { series: [each], end, fromZero: each.fromZero }));
}

/** The large chart has the loss, or the return if there is one: a policy's loss says little of how well it acts. */
function drawCurves(run) {
  const end = Math.max(run.step, run.points.at(-1)?.step ?? 0, 1);
  const loss = { name: "loss", points: run.points.map((point) => [point.step, point.loss, point.least, point.most]) };
  const trained = [loss, ...run.figures];
  const main = trained.find(({ name }) => name === "return") ?? loss;
  const heldOut = run.metrics.find(({ name }) => name === main.name);
  const series = [{ name: "training", tone: "blue", points: thinned(main.points, $("loss").clientWidth / 3) }];
  if (heldOut?.points.length > 0) series.push({ name: "held-out", tone: "orange", points: heldOut.points, dots: true });
  $("loss-name").textContent = main === loss ? "Loss" : "Return";
  $("loss-legend").replaceChildren(...series.map(({ name, tone }) => key(name, tone)));

  const of = (field) => run.points.map((point) => [point.step, point[field]]);
  const ofHeldOut = ({ name, points }) => ({ name: `Held-out ${name}`, tone: "orange", points, dots: true });
  const means = (points) => thinned(points, 120).map((point) => point.slice(0, 2));
  const ofTraining = ({ name, points }) => ({ name: `Training ${name}`, tone: "blue", points: means(points) });
  const small = [
    ...run.metrics.filter((each) => each !== heldOut).map(ofHeldOut),
    ...trained.filter((each) => each !== main).map(ofTraining),
    { name: "Gradient norm", tone: "violet", points: thinned(of("norm"), 120), fromZero: true },
    { name: "Learning rate", tone: "green", points: of("rate"), fromZero: true },
  ];
  drawSmallCurves(small, end);

  const marks = run.marks.filter((mark) => mark.step > 0).map((mark) => ({ ...mark, x: mark.step }));
  if (run.origin) marks.unshift(branchMark(run.origin.step, `went on from ${run.origin.folder}`));
  chart($("loss"), { series, end, marks, glyphs: true, logarithmic: $("logarithmic").checked });
}

/** Samples a second in equal stretches of time, so that a stall shows as a gap. */
function throughput(run, most) {
  const { points } = run;
  if (points.length < 2) return [];
  const began = Math.max(2 * points[0].ran - points[1].ran, 0);
  const count = Math.max(Math.min(Math.floor(points.length / 2), Math.floor(most)), 1);
  const length = (points.at(-1).ran - began) / count;
  if (!(length > 0)) return [];
  const samples = new Array(count).fill(0);
  points.forEach((point, i) => {
    const [from, to] = [((points[i - 1]?.ran ?? began) - began) / length, (point.ran - began) / length];
    for (let bin = Math.max(Math.floor(from), 0); bin < Math.min(to, count) && to > from; ++bin) {
      samples[bin] += (point.samples * (Math.min(to, bin + 1) - Math.max(from, bin))) / (to - from);
    }
  });
  return [...samples, samples.at(-1)].map((total, bin) => [began + bin * length, total / length]);
}

/** They explain the gaps in the throughput, unless there are too many to tell apart. */
function evaluationTimes({ points, metrics }) {
  const evaluations = metrics[0]?.points ?? [];
  if (points.length === 0 || evaluations.length > 60) return [];
  return evaluations.map(([step]) => {
    const before = Math.max(points.findLastIndex((point) => point.step <= step), 0);
    return (points[before].ran + (points[before + 1] ?? points[before]).ran) / 2;
  });
}

function drawTimeLine(run) {
  const marks = run.marks.map((mark) => ({ ...mark, x: mark.ran }));
  // The oldest changes of members may have been dropped, and then the steps tell.
  const changes = marks.filter((mark) => mark.workers >= 0);
  const knownFrom = changes.find((mark) => mark.kind !== "started")?.ran ?? Infinity;
  const counts = [...run.points.filter((point) => point.ran < knownFrom), ...changes]
    .map(({ ran, workers }) => [ran, workers])
    .sort((one, other) => one[0] - other[0]);
  if (counts.length > 0) counts.push([run.ran, counts.at(-1)[1]]);

  const draw = (host, name, tone, points, options) => {
    const series = [{ name, tone, points, stairs: true, area: true }];
    chart(host, { series, end: run.ran || 1, time: true, fromZero: true, marks, ...options });
  };
  draw($("members"), "workers", "green", counts, { glyphs: true, bare: true, integers: true });
  const beads = evaluationTimes(run);
  draw($("throughput"), "samples a second", "blue", throughput(run, $("throughput").clientWidth / 5), { beads });
  const kinds = [...new Set(marks.map((mark) => mark.kind)), ...(beads.length > 0 ? ["evaluated"] : [])];
  $("time-legend").replaceChildren(key("workers", "green"), key("samples a second", "blue"));
  $("mark-legend").replaceChildren(...kinds.map((kind) => html("span", {}, glyph(kind), ` ${kind}`)));

  const row = (mark) => {
    const when = html("time", { title: new Date(1000 * mark.time).toLocaleString() }, `step ${whole(mark.step)}`);
    return html("li", {}, glyph(mark.kind), html("span", {}, mark.text), when);
  };
  $("events").replaceChildren(...marks.map(row).reverse());
}

/** Each prompt of the latest evaluation, with its answers from the newest to the oldest. */
function drawAnswers({ answers }) {
  const latest = answers.filter(([step]) => step === answers.at(-1)[0]);
  const row = ([step, , answer]) => html("p", {}, html("small", {}, `step ${whole(step)}`), html("bdi", {}, answer));
  const block = (prompt) => [html("h3", {}, prompt), ...answers.filter((each) => each[1] === prompt).map(row).reverse()];
  $("answers").hidden = answers.length === 0;
  $("answers").replaceChildren(html("h2", {}, "Answers"), ...[...new Set(latest.map((each) => each[1]))].flatMap(block));
}

function phaseBar(seconds) {
  const total = sum(seconds);
  const part = ([name, tone], i) => {
    const percent = (100 * seconds[i]) / total;
    const attributes = { style: `flex: ${percent} 0 0`, tone, title: `${name}: ${duration(seconds[i])}` };
    return html("div", attributes, percent >= 8 ? `${whole(percent)}%` : "");
  };
  return html("div", { class: "bar" }, ...(total > 0 ? phases.map(part) : []));
}

function drawWorkers(run) {
  const ended = endStates.includes(run.state);
  const paces = run.slots.filter((slot) => slot.pace > 0 && (ended || slot.pid)).map((slot) => slot.pace);
  const usual = paces.sort((one, other) => one - other)[Math.floor((paces.length - 1) / 4)];
  const pace = (slot) => {
    const slow = slot.pace > 1.5 * usual;
    return html("span", slow ? { class: "slow" } : {}, slow ? "slow: " : "", `${figure(1000 * slot.pace, 3)} ms`);
  };
  const lag = (slot) => html("span", slot.lag > 0.2 ? { class: "slow" } : {}, `${whole(100 * slot.lag)}%`);
  const gpu = (index, spell) => (slot) => (Number.isFinite(slot.gpu?.[index]) ? spell(slot.gpu[index]) : "");
  const columns = [
    ["Slot", (slot, number) => String(number)],
    ["Where", (slot) => (slot.host ? `${slot.device} on ${slot.host}` : "") + (slot.pid ? `, pid ${slot.pid}` : " (gone)")],
    [run.starts > 1 ? "Time by phase, in this start" : "Time by phase", (slot) => phaseBar(slot.seconds)],
    ["Share", (slot) => (slot.pid || (ended && slot.host) ? whole(slot.share) : "")],
    ["A micro-batch", (slot) => (slot.pace > 0 ? pace(slot) : "")],
    ["Lag", (slot) => (slot.lag >= 0 && run.slots.length > 1 ? lag(slot) : "")],
    ["Memory", (slot) => (slot.memory > 0 ? bytes(slot.memory) : "")],
    ["GPU use", gpu(0, (share) => `${whole(100 * share)}%`)],
    ["GPU memory", gpu(1, bytes)],
    ["Temperature", gpu(2, (degrees) => `${whole(degrees)} °C`)],
    ["Power", gpu(3, (watts) => `${whole(watts)} W`)],
    ["Restarts", (slot) => whole(slot.restarts)],
  ].filter(([, cell], i) => i < 3 || run.slots.some(cell));
  if (ended) columns[1][1] = (slot) => (slot.host ? `${slot.device} on ${slot.host}` : "");

  const row = (slot, number) =>
    html("tr", slot.pid || ended ? {} : { class: "gone" }, ...columns.map(([, cell]) => html("td", {}, cell(slot, number))));
  $("workers").replaceChildren(html("tr", {}, ...columns.map(([name]) => html("th", {}, name))), ...run.slots.map(row));
  $("phase-legend").replaceChildren(...phases.map(([name, tone]) => key(name, tone)));
}

let shown = unpack(JSON.parse($("data").textContent));

function draw() {
  for (const part of [drawHeader, drawOrigin, drawFigures, drawWorkers, drawCurves, drawMistakes, drawAnswers, drawTimeLine]) {
    part(shown);
  }
}

async function follow() {
  try {
    const answer = await fetch(`report.json${location.search}`, { signal: AbortSignal.timeout(10000) });
    const refused = { state: "unreachable", message: "The job has started again. Open the address that it has printed.", live: false };
    shown = answer.status === 403 ? { ...shown, ...refused } : unpack(await answer.json());
  } catch {
    const message = "The job has ended or cannot be reached. Its run folder has the latest report.html.";
    shown = { ...shown, state: "unreachable", message, live: false };
  }
  const ended = endStates.includes(shown.state);
  if (ended || getSelection().isCollapsed) draw(); // Drawing drops a selection, so nobody could copy a message.
  if (!ended) setTimeout(follow, shown.live ? 1000 : 10000);
}

draw();
addEventListener("resize", draw);
$("logarithmic").addEventListener("change", draw);
if (shown.live && location.protocol !== "file:") setTimeout(follow, 1000);
