// Elements, numbers as people read them, and the one kind of chart. Whatever comes from the job goes into the page
// through `append` or `textContent`, so it stays text.

const $ = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    name === "tone" ? node.style.setProperty("--tone", `var(--${value})`) : node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const sum = (values) => values.reduce((total, value) => total + value, 0);
const key = (name, tone) => html("span", { class: "key", tone }, name);

const whole = (value) => Math.round(value).toLocaleString("en-US");

function figure(value, digits = 4) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e9)) return (+value.toPrecision(digits - 1)).toExponential();
  return size >= 1000 ? whole(value) : String(+value.toPrecision(digits));
}

function brief(value) {
  if (Math.abs(value) >= 1e6 && Math.abs(value) < 1e9) return `${figure(value / 1e6)}M`;
  return Math.abs(value) >= 1e4 && Math.abs(value) < 1e6 ? `${figure(value / 1e3)}k` : figure(value);
}

function duration(seconds) {
  if (seconds < 60) return `${+seconds.toFixed(seconds < 10 ? 2 : 0)} s`;
  const [large, small, unit, part] =
    seconds < 3600 ? ["min", "s", 60, 1] : seconds < 86400 ? ["h", "min", 3600, 60] : ["d", "h", 86400, 3600];
  const rest = Math.floor((seconds % unit) / part);
  return `${Math.floor(seconds / unit)} ${large}` + (rest > 0 ? ` ${rest} ${small}` : "");
}

const bytes = (count) => (count < 2 ** 30 ? `${whole(count / 2 ** 20)} MiB` : `${(count / 2 ** 30).toFixed(1)} GiB`);

/** The least of 1, 2 and 5 times a power of ten that is no less than `least`. */
function roundStride(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * 0.999);
}

function timeStride(least) {
  const strides = [10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
  return least <= 5 ? roundStride(least) : (strides.find((s) => s >= least) ?? 86400 * Math.ceil(least / 86400));
}

function multiples(stride, low, high) {
  const first = Math.ceil(low / stride - 1e-9);
  const count = Math.min(Math.floor(high / stride + 1e-9) - first + 1, 50);
  return Array.from({ length: count }, (_, i) => (first + i) * stride);
}

/** Round bounds and ticks for these values, with `share(value)` from 0 at the bottom to 1 at the top. */
function verticalAxis(values, { logarithmic, fromZero, integers }, room) {
  if (logarithmic) values = values.filter((value) => value > 0);
  let [low, high] = values.length > 0 ? [Math.min(...values), Math.max(...values)] : [1, 1];
  if (logarithmic && high > 4 * low) {
    const [from, to] = [Math.log10(low), Math.log10(high)];
    const factors = 3 * (to - from) <= room + 2 ? [1, 2, 5] : [1];
    const ticks = multiples(Math.ceil((to - from) / room), Math.floor(from), to)
      .flatMap((power) => factors.map((factor) => factor * 10 ** power))
      .filter((tick) => tick >= low && tick <= high);
    return { ticks, share: (value) => (Math.log10(Math.max(value, low)) - from) / (to - from) };
  }
  if (fromZero) low = 0;
  if (high - low <= 1e-9 * Math.abs(high)) [low, high] = high < 0 ? [2 * high, 0] : [0, 2 * high || 1];
  const stride = Math.max(roundStride((high - low) / room), integers ? 1 : 0);
  [low, high] = [Math.floor(low / stride + 1e-9) * stride, Math.ceil(high / stride - 1e-9) * stride];
  return { ticks: multiples(stride, low, high), share: (value) => (value - low) / (high - low) };
}

/** Averages neighbours until a point has a few pixels, and keeps their extremes. */
function thinned(points, most) {
  const size = Math.ceil(points.length / most);
  return Array.from({ length: Math.ceil(points.length / size) }, (_, i) => {
    const group = points.slice(i * size, (i + 1) * size);
    const known = group.filter((point) => point[1] !== null);
    const column = (index) => known.map((point) => point[index]);
    if (known.length === 0) return [group.at(-1)[0], null];
    const mean = [group.at(-1)[0], sum(column(1)) / known.length];
    return known[0].length > 2 ? [...mean, Math.min(...column(2)), Math.max(...column(3))] : mean;
  });
}

const markLooks = {
  lost: ["✖", "red"],
  joined: ["▲", "green"],
  left: ["▼", "faint"],
  rewound: ["◀", "violet"],
  started: ["●", "blue"],
  branched: ["▶", "violet"],
  evaluated: ["●", "orange"],
  skipped: ["◆", "orange"],
  unsaved: ["■", "red"],
};
const lookOf = (kind) => (Object.hasOwn(markLooks, kind) ? markLooks[kind] : ["●", "faint"]);
const branchMark = (step, text) => ({ kind: "branched", x: step, step, text });
const glyph = (kind) => html("span", { class: "glyph", tone: lookOf(kind)[1] }, lookOf(kind)[0]);

/** A series has `points` of [x, y] or [x, y, least, most], where a y of null leaves a gap. */
function drawSeries({ points, tone, dots, stairs, area }, x, y, floor) {
  const at = (point, column = 1) => `${x(point[0]).toFixed(1)},${y(point[column]).toFixed(1)}`;
  const known = points.filter((point) => point[1] !== null);
  if (known.length === 0) return [];
  const path = points
    .map((point, i) => {
      if (point[1] === null) return "";
      const follows = i > 0 && points[i - 1][1] !== null;
      return follows ? (stairs ? `H${x(point[0]).toFixed(1)}` : "") + `L${at(point)}` : `M${at(point)}`;
    })
    .join("");
  const shapes = [];
  if (known[0].length > 2) {
    const outline = [...known.map((point) => at(point, 2)), ...known.map((point) => at(point, 3)).reverse()];
    shapes.push(svg("polygon", { class: "area", tone, points: outline.join(" ") }));
  }
  if (area) shapes.push(svg("path", { class: "area", tone, d: `${path}V${floor}H${x(known[0][0])}Z` }));
  shapes.push(svg("path", { class: "line", tone, d: path }));
  if (known.length === 1 || (dots && known.length <= 60)) {
    shapes.push(...known.map((point) => svg("circle", { class: "dot", tone, r: 3.4, cx: x(point[0]), cy: y(point[1]) })));
  }
  return shapes;
}

function tipRows({ series, marks = [], time }, where, reach) {
  const distance = (point) => Math.abs(point[0] - where);
  const rows = series.flatMap(({ name, tone, points, stairs }) => {
    if (points.length === 0) return [];
    const point = stairs
      ? (points.findLast((each) => each[0] <= where) ?? points[0])
      : points.reduce((best, each) => (distance(each) < distance(best) ? each : best));
    const place = time ? duration(stairs ? where : point[0]) : `step ${whole(point[0])}`;
    return html("div", { class: "key", tone }, `${name} `, html("b", {}, figure(point[1])), ` at ${place}`);
  });
  const near = marks.filter((mark) => Math.abs(mark.x - where) <= reach).slice(0, 6);
  return [...rows, ...near.map((mark) => html("div", {}, glyph(mark.kind), ` step ${whole(mark.step)}: ${mark.text}`))];
}

function showTip(event, rows) {
  const tip = $("tip");
  tip.hidden = rows.length === 0;
  tip.replaceChildren(...rows);
  tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24), 0)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
}

/**
 * Fills `host` with `series` over steps, or over seconds if `time`, from 0 to `end`. Each of `marks` has an `x`, and
 * `beads` are places on the axis.
 */
function chart(host, options) {
  const { series, end, time, marks = [], glyphs, bare, beads = [] } = options;
  const [width, height] = [host.clientWidth, host.clientHeight];
  const [left, right, top, bottom] = [44, width - 8, glyphs ? 20 : 8, height - (bare ? 10 : 18)];
  const values = series.flatMap(({ points }) => points.flatMap((point) => point.slice(1)));
  const axis = verticalAxis(values.filter(Number.isFinite), options, Math.max(Math.floor((bottom - top) / 30), 2));
  const x = (value) => left + (Math.min(value, end) / end) * (right - left);
  const y = (value) => bottom - axis.share(value) * (bottom - top);
  const label = (text, at, level, anchor) => svg("text", { x: at, y: level, "text-anchor": anchor }, text);

  const picture = svg("svg", { width, height, role: "img", "aria-label": series.map(({ name }) => name).join(", ") });
  for (const tick of axis.ticks) {
    picture.append(svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }));
    picture.append(label(brief(tick), left - 7, y(tick) + 4, "end"));
  }
  const least = end / Math.max((right - left) / (time ? 90 : 50), 2);
  for (const tick of bare ? [] : multiples(time ? timeStride(least) : Math.max(roundStride(least), 1), 0, end)) {
    picture.append(label(time ? duration(tick) : brief(tick), x(tick), height - 2, "middle"));
  }
  for (const each of series) picture.append(...drawSeries(each, x, y, bottom));

  let free = -Infinity; // Glyphs that would cover each other stand side by side, as far as that stays near.
  for (const mark of marks.toSorted((one, other) => one.x - other.x)) {
    const [sign, tone] = lookOf(mark.kind);
    picture.append(svg("line", { class: "mark", tone, x1: x(mark.x), x2: x(mark.x), y1: top - 5, y2: bottom }));
    const at = Math.min(Math.max(x(mark.x), free), x(mark.x) + 22);
    if (glyphs) picture.append(svg("text", { class: "glyph", tone, x: at, y: 11, "text-anchor": "middle" }, sign));
    free = at + 11;
  }
  picture.append(...beads.map((at) => svg("circle", { class: "dot", tone: "orange", r: 3.4, cx: x(at), cy: bottom })));
  if (values.length === 0) picture.append(label("nothing yet", (left + right) / 2, (top + bottom) / 2 - 6, "middle"));

  const cursor = svg("line", { class: "cursor", y1: top, y2: bottom, visibility: "hidden" });
  picture.append(cursor);
  host.onpointermove = (event) => {
    host.pointer = event;
    const at = Math.min(Math.max(event.clientX - host.getBoundingClientRect().left, left), right);
    filled(cursor, { x1: at, x2: at, visibility: "visible" }, []);
    showTip(event, tipRows(options, ((at - left) / (right - left)) * end, (14 / (right - left)) * end));
  };
  host.onpointerleave = (event) => {
    host.pointer = null;
    cursor.setAttribute("visibility", "hidden");
    showTip(event, []);
  };
  host.replaceChildren(picture);
  if (host.pointer) host.onpointermove(host.pointer);
}
