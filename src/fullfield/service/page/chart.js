// A curve with its 95% band, and perhaps a limit.

import { extremes, html, number, svg } from "./elements.js";

export const BAND = 1.96; // standard deviations
const HEIGHT = 200;
export const MARGIN = { left: 64, right: 16, top: 8, bottom: 36 };
const TICK_PIXELS = { x: 110, y: 40 };

export class Chart {
  constructor(label) {
    this.label = label;
    this.svg = svg("svg", { role: "img", "aria-label": `A chart along ${label}` });
    this.element = html("div", { class: "chart" }, this.svg);
  }

  // Each point is [x, value, std], in order of x.
  draw(points, { limit = null, span = null } = {}) {
    const known = points.filter((point) => point.every(Number.isFinite));
    if (!known.length) return this.svg.replaceChildren();
    const upper = known.map(([x, value, std]) => [x, value + BAND * std]);
    const lower = known.map(([x, value, std]) => [x, value - BAND * std]).reverse();
    const heights = [...upper, ...lower].map(([, y]) => y);
    const [left, right] = [MARGIN.left, this.element.clientWidth - MARGIN.right];
    const x = axis(span ?? extremes(known.map(([x]) => x)), left, right, 0, TICK_PIXELS.x);
    const y = axis(extremes([...heights, limit]), HEIGHT - MARGIN.bottom, MARGIN.top, 0.08, TICK_PIXELS.y);
    const path = (pairs) => pairs.map((pair) => `${x.at(pair[0]).toFixed(1)},${y.at(pair[1]).toFixed(1)}`).join(" ");
    const level = (value, name) => svg("line", { class: name, x1: left, x2: right, y1: y.at(value), y2: y.at(value) });
    const text = (x, y, anchor, words, name = "") => svg("text", { x, y, "text-anchor": anchor, class: name }, words);
    this.svg.replaceChildren(
      ...y.ticks.map((tick) => level(tick, "rule")),
      ...y.ticks.map((tick) => text(left - 6, y.at(tick) + 4, "end", y.label(tick))),
      ...x.ticks.map((tick) => text(x.at(tick), HEIGHT - MARGIN.bottom + 15, "middle", x.label(tick))),
      text((left + right) / 2, HEIGHT - 4, "middle", this.label),
      svg("polygon", { class: "band", points: path([...upper, ...lower]) }),
      svg("polyline", { class: "curve", points: path([known[0], ...known]) }),
    );
    if (limit === null) return;
    this.svg.append(level(limit, "limit"), text(left + 4, y.at(limit) - 4, "start", `limit ${limit}`, "limit-label"));
  }
}

// From values to pixels, with a `margin` as a share of the range, and ticks at 1, 2 or 5 times a power of ten.
function axis([least, most], from, to, margin, tickPixels) {
  const spare = most > least ? margin * (most - least) : Math.abs(most) / 100 || 1;
  const [low, high] = [least - spare, most + spare];
  const rough = ((high - low) * tickPixels) / Math.max(Math.abs(to - from), tickPixels);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= 0.7 * rough);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return {
    at: (value) => from + ((value - low) / (high - low)) * (to - from),
    ticks: Array.from({ length: count }, (_, index) => (first + index) * step),
    label: (tick) => number(tick, step),
  };
}
