"use strict";
// Draws what charts.h describes. Plots are canvases, which stay quick at any number of steps.

function element(tag, className = "", ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function inUnits(value, base, units, digits) {
  let i = 0;
  for (; Math.abs(value) >= base && i + 1 < units.length; i++) value /= base;
  return `${i ? digits(value) : Math.round(value)} ${units[i]}`;
}
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const brief = (value) => +value.toPrecision(4);
const sizeText = (bytes) => inUnits(bytes, 1024, SIZE_UNITS, (value) => value.toFixed(1));
const sizeTick = (bytes) => (bytes ? inUnits(bytes, 1024, SIZE_UNITS, brief) : "0");
const timeText = (seconds) => (seconds ? inUnits(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"], brief) : "0");

// An axis has a length, the distance between its ticks and a way to write them.
function decimalAxis(max, text, least = 0) {
  max ||= 1;
  const power = 10 ** Math.floor(Math.log10(max / 7));
  const tick = [1, 2, 5, 10].map((k) => k * power).find((step) => max / step <= 7.01);
  return { max, tick: Math.max(tick, least), text };
}
const timeAxis = (max) => decimalAxis(max, timeText);
const countAxis = (max, noun) => decimalAxis(max, (n) => (n ? `${n}` : `${noun} 0`), 1);
function sizeAxis(max) {
  max ||= 1;
  return { max, tick: 2 ** Math.max(0, Math.ceil(Math.log2(max / 6))), text: sizeTick };
}
function ticksOf({ max, tick }) {
  const ticks = [];
  for (let i = 0; i * tick <= max; i++) ticks.push(i * tick);
  return ticks;
}

function showTip(event, lines) {
  const tip = document.getElementById("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", "", line)));
  const place = (at, size, room) => `${Math.max(0, at + size + 28 > room ? at - size - 14 : at + 14)}px`;
  tip.style.left = "0";
  tip.style.left = place(event.clientX, tip.offsetWidth, innerWidth);
  tip.style.top = place(event.clientY, tip.offsetHeight, innerHeight);
}

function addLegend(section, entries) {
  const views = entries.map(([name, shade]) => {
    const swatch = element("i");
    swatch.style.background = `var(--${shade})`;
    return element("span", "", swatch, name);
  });
  section.append(element("div", "legend", ...views));
}

const plots = [];
const repaint = () => plots.forEach((plot) => plot.paint());

// A canvas with axes. `find` says what is at a point: the lines of its tip, and how to mark it.
class Plot {
  constructor(section, { height, x, y, draw, find }) {
    Object.assign(this, { height, xAxis: x, yAxis: y, draw, canvas: element("canvas") });
    this.pen = this.canvas.getContext("2d");
    this.canvas.style.height = `${height}px`;
    this.canvas.setAttribute("role", "img");
    this.canvas.ariaLabel = section.querySelector("h2").textContent;
    this.canvas.onpointermove = (event) => {
      const box = this.canvas.getBoundingClientRect();
      this.hover(event, find(this, event.clientX - box.left, event.clientY - box.top));
    };
    this.canvas.onpointerleave = (event) => this.hover(event, null);
    section.append(this.canvas);
    plots.push(this);
  }

  x(value) {
    return this.left + (value / this.xAxis.max) * (this.right - this.left);
  }
  y(value) {
    return this.bottom - (value / this.yAxis.max) * (this.bottom - this.top);
  }

  paint() {
    const { canvas, pen, height } = this;
    const width = canvas.clientWidth;
    Object.assign(this, { left: 62, right: width - 20, top: 20, bottom: height - 22 });
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";
    for (const tick of ticksOf(this.yAxis)) {
      const y = Math.round(this.y(tick)) + 0.5;
      this.line([[this.left, y], [this.right, y]], "rule");
      this.label(this.yAxis.text(tick), this.left - 8, y, "right");
    }
    for (const tick of ticksOf(this.xAxis)) this.label(this.xAxis.text(tick), this.x(tick), height - 8);
    this.draw(this);
    this.clean = null;
  }

  // Marks go on a copy of the picture, so that moving the pointer draws nothing twice.
  hover(event, found) {
    const { canvas, pen } = this;
    this.clean ??= pen.getImageData(0, 0, canvas.width, canvas.height);
    pen.putImageData(this.clean, 0, 0);
    found?.mark();
    showTip(event, found?.lines);
  }

  trace(points) {
    this.pen.beginPath();
    for (const [x, y] of points) this.pen.lineTo(x, y);
  }
  line(points, shade, width = 1, dashes = []) {
    this.trace(points);
    Object.assign(this.pen, { strokeStyle: colour(shade), lineWidth: width, lineJoin: "round" });
    this.pen.setLineDash(dashes);
    this.pen.stroke();
    this.pen.setLineDash([]);
  }
  upright(x, shade, dashes) {
    this.line([[x, this.top - 4], [x, this.bottom]], shade, 1, dashes);
  }
  dot(x, y, radius, shade) {
    this.pen.beginPath();
    this.pen.arc(x, y, radius, 0, 2 * Math.PI);
    this.pen.fillStyle = colour(shade);
    this.pen.fill();
  }
  label(text, x, y, textAlign = "center", shade = "soft") {
    Object.assign(this.pen, { textAlign, fillStyle: colour(shade) });
    this.pen.fillText(text, x, y);
  }
}

const PART_SHADES = { weights: "c0", activations: "c1", io: "c2", platform: "c3", code: "c4", staging: "c5", state: "c6" };

function addStacks(section, { stacks }) {
  const totalOf = (stack) => stack.amounts.reduce((sum, amount) => sum + amount.bytes, 0);
  const scale = largest(stacks.map(totalOf));
  const shades = new Map();
  const grid = element("div", "stacks");
  for (const stack of stacks) {
    const bar = element("div", "stack");
    bar.style.width = `${(100 * totalOf(stack)) / scale}%`;
    for (const { name, bytes } of stack.amounts) {
      if (!shades.has(name)) shades.set(name, Object.hasOwn(PART_SHADES, name) ? PART_SHADES[name] : `c${shades.size % 8}`);
      const caption = `${name} ${sizeText(bytes)}`;
      const piece = element("div", "", bytes / scale > caption.length / 120 ? caption : "");
      Object.assign(piece.style, { flex: `${bytes} 0 0`, background: `var(--${shades.get(name)})` });
      const share = ((100 * bytes) / totalOf(stack)).toFixed(1);
      piece.onpointermove = (event) => showTip(event, [name, `${sizeText(bytes)}, ${share} %`]);
      piece.onpointerleave = (event) => showTip(event, null);
      bar.append(piece);
    }
    grid.append(element("span", "", stack.name), bar, element("b", "", sizeText(totalOf(stack))));
  }
  section.append(grid);
  addLegend(section, [...shades]);
}

function addArena(section, chart) {
  const { steps, peak } = chart;
  const blocks = chart.blocks.map(([name, shape, offset, bytes, first, last]) => (
    { name, shape, offset, bytes, first, last, atPeak: first <= peak && peak <= last }));
  const boxOf = (plot, { offset, bytes, first, last }) => {
    const [x, y] = [plot.x(first), plot.y(offset + bytes)];
    const gapped = (size) => (size > 4 ? size - 1 : Math.max(size, 1));
    return [x, y, gapped(plot.x(last + 1) - x), gapped(plot.y(offset) - y)];
  };

  function draw(plot) {
    const { pen } = plot;
    const [usual, atPeak] = [colour("c0"), colour("c1")];
    plot.upright(plot.x(peak + 0.5), "ink", [3, 3]);
    blocks.forEach((block, i) => {
      const [x, y, width, height] = boxOf(plot, block);
      pen.fillStyle = block.atPeak ? atPeak : usual;
      pen.globalAlpha = block.atPeak ? 1 : 0.75 + 0.1 * (i % 3);
      pen.fillRect(x, y, width, height);
      pen.globalAlpha = 1;
      if (height < 15 || width < 50) return;
      const fits = (text) => pen.measureText(text).width + 10 < width;
      const caption = [`${block.name}  ${sizeText(block.bytes)}`, sizeText(block.bytes)].find(fits);
      if (caption) plot.label(caption, x + width / 2, y + height / 2, "center", "card");
    });
    plot.label("peak", plot.x(peak + 0.5), 8, "center", "ink");
  }

  function find(plot, x, y) {
    const block = blocks.findLast((candidate) => {
      const [left, top, width, height] = boxOf(plot, candidate);
      return x >= left && x <= left + width + 1 && y >= top && y <= top + height + 1;
    });
    if (!block) return null;
    return {
      lines: [
        block.name,
        block.shape,
        `${sizeText(block.bytes)} at offset ${sizeText(block.offset)}`,
        `from step ${block.first}, ${steps[block.first]}`,
        `to step ${block.last}, ${steps[block.last]}`,
      ],
      mark() {
        Object.assign(plot.pen, { strokeStyle: colour("ink"), lineWidth: 1.5 });
        plot.pen.strokeRect(...boxOf(plot, block));
      },
    };
  }

  new Plot(section, { height: 340, x: countAxis(steps.length, "step"), y: sizeAxis(chart.bytes), draw, find });
  addLegend(section, [["alive at the peak", "c1"], ["other tensors and scratch", "c0"]]);
}

function addTimeline(section, { unit, times, end, series, captions, marks }) {
  const top = largest(series.map(({ bytes }) => largest(bytes)));
  const xAxis = unit === "s" ? timeAxis(end) : countAxis(end, unit);

  // One level for each column of pixels, its highest, so that no peak is lost.
  function outline(plot, bytes) {
    const levels = [];
    times.forEach((time, i) => {
      const [x, y] = [Math.round(plot.x(time)), plot.y(bytes[i])];
      const last = levels.at(-1);
      if (last?.x === x) Object.assign(last, { high: Math.min(last.high, y), y });
      else levels.push({ x, high: y, y });
    });
    return levels.flatMap(({ x, high, y }, i) => [[x, high], [x, y], [levels[i + 1]?.x ?? plot.x(end), y]]);
  }

  function draw(plot) {
    series.forEach(({ bytes }, i) => {
      const points = outline(plot, bytes);
      plot.trace([[points[0][0], plot.bottom], ...points, [plot.x(end), plot.bottom]]);
      Object.assign(plot.pen, { fillStyle: colour(`c${i}`), globalAlpha: 0.16 });
      plot.pen.fill();
      plot.pen.globalAlpha = 1;
      plot.line(points, `c${i}`, 1.5);
    });
    for (const { time } of marks) plot.dot(plot.x(time), 8, 3, "soft");
  }

  function find(plot, x) {
    const i = times.findLastIndex((time) => plot.x(time) <= x);
    if (i < 0 || x > plot.right) return null;
    const near = marks.filter(({ time }) => Math.abs(plot.x(time) - x) < 6).slice(0, 4);
    return {
      lines: [
        captions[i],
        unit === "s" ? `at ${timeText(times[i])}` : `${unit} ${times[i]}`,
        ...series.map(({ name, bytes }) => `${name}: ${sizeText(bytes[i])}`),
        ...near.map(({ text }) => text),
      ],
      mark: () => plot.upright(x, "ink"),
    };
  }

  new Plot(section, { height: 230, x: xAxis, y: sizeAxis(top * 1.04), draw, find });
  if (series.length > 1) addLegend(section, series.map(({ name }, i) => [name, `c${i}`]));
}

function addFrontier(section, { points }) {
  const [own] = points;
  const place = (plot, point) => [plot.x(point.bytes), plot.y(point.seconds)];
  const shadeOf = (point) => (point === own ? "c1" : point.frontier ? "c0" : "c2");

  function draw(plot) {
    const frontier = points.filter((point) => point.frontier).sort((a, b) => a.bytes - b.bytes);
    plot.line(frontier.map((point) => place(plot, point)), "c0", 1.5);
    const changes = points.filter((point) => !point.frontier).sort((a, b) => a.bytes - b.bytes);
    for (const point of points.slice().reverse()) {
      const [x, y] = place(plot, point);
      plot.dot(x, y, point === own ? 6 : 4, shadeOf(point));
      if (point === own) plot.label(point.name, x, y - 15, "center", "ink");
      else if (!point.frontier) plot.label(point.name, x, y + 14 * (1 + (changes.indexOf(point) % 3)));
    }
  }

  function find(plot, x, y) {
    const distance = (point) => Math.hypot(plot.x(point.bytes) - x, plot.y(point.seconds) - y);
    const point = points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    if (distance(point) > 30) return null;
    return {
      lines: [point.name, `${sizeText(point.bytes)}, estimated ${timeText(point.seconds)}`, point.description],
      mark: () => plot.dot(...place(plot, point), 7, shadeOf(point)),
    };
  }

  const x = sizeAxis(largest(points.map((point) => point.bytes)) * 1.08);
  new Plot(section, { height: 240, x, y: timeAxis(largest(points.map((p) => p.seconds)) * 1.15), draw, find });
  const kinds = [["this engine", "c1"], ["under a budget", "c0"], ["other changes", "c2"]];
  addLegend(section, kinds.filter(([, shade]) => points.some((point) => shadeOf(point) === shade)));
}

const CHARTS = { stacks: addStacks, arena: addArena, timeline: addTimeline, frontier: addFrontier };
