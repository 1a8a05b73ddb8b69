// A line for each seat, over the steps of the match. One unit is one pixel, so text is as large on any screen.

const CARD_EDGES = 26;
const LETTER_WIDTH = 7;

function roundTicks(values) {
  const least = values.reduce((a, b) => Math.min(a, b), 0);
  const most = values.reduce((a, b) => Math.max(a, b), least + 1);
  const power = 10 ** Math.floor(Math.log10((most - least) / 4));
  let gap = [1, 2, 5, 10].map((factor) => factor * power).find((size) => (most - least) / size <= 4);
  if (values.every(Number.isInteger)) gap = Math.max(gap, 1);
  const first = Math.floor(least / gap);
  return Array.from({ length: Math.ceil(most / gap) - first + 1 }, (_, i) => (first + i) * gap);
}

// The steps' names along the axis, as many as fit. A round of press has its phase's name, and so needs none.
function axisLabels(steps, x, { right, bottom }) {
  let free = 0;
  return steps.map(({ turn, press }, step) => {
    const name = turn.slice(0, 14);
    const half = (name.length * LETTER_WIDTH) / 2;
    const middle = Math.max(half, Math.min(x(step), right - half));
    if (press || middle - half < free) return null;
    free = middle + half + 3 * LETTER_WIDTH;
    return svg("text", { class: "step", x: middle, y: bottom + 14, "text-anchor": "middle" }, name);
  });
}

function chart(series, { steps, seats }, now, chosen, goTo, cardWidth) {
  const [width, height] = [cardWidth - CARD_EDGES, innerHeight < 760 ? 84 : 116];
  const area = { left: 28, right: width - 4, top: 8, bottom: height - 18 };
  const ticks = roundTicks(series.lines.flatMap((line) => line.values).filter((value) => value !== null));
  const last = Math.max(1, steps.length - 1);
  const x = (step) => area.left + ((area.right - area.left) * step) / last;
  const y = (value) => area.bottom - ((area.bottom - area.top) * (value - ticks[0])) / (ticks.at(-1) - ticks[0]);

  const lines = series.lines.map((line, i) => {
    // Lines that run at one value would hide each other.
    const nudge = (i - (series.lines.length - 1) / 2) * 0.9;
    const points = line.values.flatMap((value, step) => (value === null ? [] : `${x(step)},${y(value) + nudge}`));
    const seat = seats.find((other) => other.name === line.seat);
    const attributes = { class: seat === chosen ? "line chosen" : "line", points: points.join(" "), ...tinted(seat) };
    return svg("polyline", attributes, svg("title", {}, line.seat));
  });
  const plot = svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": series.title },
    ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${area.left},${y(tick)}H${area.right}` }),
      svg("text", { x: area.left - 6, y: y(tick) + 3, "text-anchor": "end" }, brief(tick)),
    ]),
    axisLabels(steps, x, area),
    lines,
    svg("path", { class: "cursor", d: `M${x(now)},${area.top - 4}V${area.bottom + 3}` }),
  );
  plot.addEventListener("click", (event) => {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(plot.getScreenCTM().inverse());
    goTo(Math.round(((point.x - area.left) / (area.right - area.left)) * last));
  });
  return card(null, series.title, plot);
}
