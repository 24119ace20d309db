// The headline figures, each side's time on one axis, and the spread of its rounds.

const MOST_DOTS = 120;
const SPREADS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1];

/** Pairs of a name and a side, the candidate first. */
const sidesOf = (timing) =>
  Object.keys(SIDE_LABELS).filter((name) => name in timing.sides).map((name) => [name, timing.sides[name]]);
const deviation = (time, side) => (isPositive(side.device.median) ? time / side.device.median - 1 : 0);
const bounds = ({ low, high }) => `${duration(low)} to ${duration(high)}`;

function headlineFigures({ result: { timing, profile }, speedup, limit, has_interval: hasInterval }) {
  const tile = (heading, value, remark, style) =>
    h("div.card", h("h3", heading), h("strong", { class: style }, value), h("p", remark));
  const { device } = timing.sides.candidate;
  const confidence = hasInterval ? "at 95% confidence" : "in too few rounds for an interval";
  return [
    h("div.figures",
      tile("Time on the GPU", duration(device.median), `${bounds(device)}, ${confidence}`),
      speedup && tile("Speed-up", multiple(speedup.median), speedup.words, speedup.standing),
      limit && tile(
        `From the ${limit.bound} limit`, multiple(limit.distance), `this GPU allows ${duration(limit.floor)} at best`),
      isPresent(profile?.custom_share)
        && tile("In its own kernels", share(profile.custom_share), "of its time on the GPU")),
    timing.conditions.spoilers?.map((spoiler) => h("p.caution", spoiler)),
  ];
}

/** Across by their distance from the median, and down in the order that they ran. */
function roundDots(name, side, spread) {
  const at = (time) => percent(0.5 + deviation(time, side) / (2 * spread));
  const stride = Math.floor(side.rounds.length / MOST_DOTS) + 1;
  const rounds = side.rounds.filter((_, index) => index % stride === 0);
  const [low, high] = [at(side.device.low), at(side.device.high)];
  const label = `${count(side.rounds.length, "round")}; the median lies in ${bounds(side.device)}`;
  return drawing(`svg.dots.${name}`, label,
    h("rect", { x: `${low}%`, y: "10%", width: `${Math.max(high - low, 0)}%`, height: "80%" }),
    h("line", { x1: "50%", x2: "50%", y1: "10%", y2: "90%" }),
    rounds.map((time, index) =>
      h("circle", { cx: `${at(time)}%`, cy: `${15 + (70 * (index + 0.5)) / rounds.length}%`, r: 2 })));
}

function timingFootnote({ sides, conditions }, hasInterval) {
  const clocks = Object.entries({ SM: conditions.sm_clock_mhz, memory: conditions.memory_clock_mhz });
  return h("p.footnote",
    `Medians of ${count(sides.candidate.rounds.length, "round")} with a `,
    `${conditions.cold_cache ? "cold" : "warm"} L2 cache, TF32 ${conditions.tf32 ? "allowed" : "off"}`,
    clocks.map(([name, megahertz]) => ifAny(megahertz, () => `, ${name} clock ${megahertz} MHz`)),
    `. Each dot is a round, and the band is ${hasInterval ? "the median's 95% interval" : "their range"}.`);
}

function speedCard({ result: { timing }, limit, has_interval: hasInterval }) {
  const sides = sidesOf(timing);
  const scale = linearScale(largest([limit?.floor, ...sides.map(([, side]) => side.device.median)]));
  const furthest = largest(sides.flatMap(([, side]) => side.rounds.map((time) => Math.abs(deviation(time, side)))));
  const spread = SPREADS.find((each) => each >= furthest) ?? SPREADS.at(-1);
  const floor = limit && `${scale.at(limit.floor)}%`;
  const bar = (style, time) => drawing("svg.bar", null,
    h("rect", { class: style, y: "25%", width: `${Math.max(scale.at(time), 0.3)}%`, height: "50%", rx: 2 }),
    limit && h("line.floor", { x1: floor, x2: floor, y2: "100%" }));
  return card("Speed",
    h("div.sides",
      h("div.heading", h("span"), h("span.number", "On the GPU"), h("span"),
        h("span", `Rounds, ±${share(spread)} of the median`), h("span.number", "Wall clock")),
      sides.map(([name, side]) => h("div",
        h("span", SIDE_LABELS[name]),
        h("b.number", { title: bounds(side.device) }, duration(side.device.median)),
        bar(name, side.device.median),
        roundDots(name, side, spread),
        h("span.number.soft.wall", duration(side.wall.median)))),
      limit && h("div.soft",
        h("span", `${limit.bound} limit`), h("span.number", duration(limit.floor)), bar("limit", limit.floor))),
    timingFootnote(timing, hasInterval));
}
