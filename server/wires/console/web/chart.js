// Figures over time.

import { h } from "./dom.js";
import { clock, number } from "./format.js";
import { muted, note } from "./parts.js";

/** @typedef {{trend: Api.Trend | undefined, label: string, colour: string}} Line */

/** A round number that holds `peak`, and whose half is whole. @param {number} peak */
function ceilingFor(peak) {
  const step = 2 * 10 ** Math.floor(Math.log10(Math.max(peak / 4, 1)));
  return Math.max(Math.ceil(peak / step), 1) * step;
}

/**
 * The first line is filled in. While less than `span` is known, the chart shows what is.
 * @param {Line[]} lines
 * @param {number} span In seconds.
 */
export function chart(lines, span) {
  const known = lines[0]?.trend?.times ?? [];
  const [first, end] = [known[0], known.at(-1)];
  if (first === undefined || end === undefined) return note("Nothing has been recorded yet.");
  const start = Math.min(Math.max(first, end - span), end - 60);
  const series = lines.map(({ trend, ...line }) => {
    const points = trend?.times.map((time, at) => ({ time, value: trend.values[at] ?? 0 })) ?? [];
    const shown = points.filter(({ time }) => time >= start);
    return { ...line, points: shown, peak: Math.max(0, ...shown.map(({ value }) => value)) };
  });
  const top = ceilingFor(Math.max(...series.map(({ peak }) => peak)));
  /** @param {number} time */
  const x = (time) => ((100 * (time - start)) / (end - start)).toFixed(2);
  /** @param {number} value */
  const y = (value) => (100 - (100 * value) / top).toFixed(2);
  const paths = series.map(({ points, colour }, index) => {
    const steps = points.map(
      ({ time, value }, at) => `${at ? "H" : "M"}${x(time)}${at ? "V" : ","}${y(value)}`,
    );
    const d = steps.join("");
    const area =
      index === 0 && h(`path.area.${colour}`, { d: `${d}V100H${x(points[0]?.time ?? end)}Z` });
    return [area, h(`path.${colour}`, { d })];
  });
  const legend = series.map(({ label, colour, points, peak }) =>
    h(
      `span.key.${colour}`,
      {},
      `${label} ${number(points.at(-1)?.value ?? 0)} `,
      muted(`peak ${number(peak)}`),
    ),
  );
  return h(
    "figure.chart",
    {},
    h("figcaption", {}, legend),
    h("div.levels", {}, ...[top, top / 2, 0].map((level) => muted(number(level)))),
    h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, paths),
    h("div.times", {}, ...[start, end].map((time) => muted(clock(time * 1000)))),
  );
}
