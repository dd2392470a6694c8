"use strict";
// Names come from users, so they only ever become text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#f28a1e", "#1f77d0", "#2a9d5c", "#8a8f98", "#c43d8f", "#1c1e21", "#8a5cd6", "#a06a2c"];

function add(parent, tag, attributes = {}, text = "") {
  const inSvg = tag === "svg" || parent instanceof SVGElement;
  const child = inSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return parent.appendChild(child);
}

function slider(parent, name, count) {
  const label = add(parent, "label", {}, name);
  const input = add(label, "input", { type: "range", min: 0, max: count - 1, class: name.toLowerCase() });
  return [input, add(label, "output")];
}

function colourKey(parent, key) {
  const box = add(parent, "span", { class: "key" }, `${key.name}: ${key.left}`);
  const canvas = add(box, "canvas", { width: key.colours[0].length, height: key.colours.length });
  if (canvas.height === 1) canvas.style.cssText = "width: 200px; height: 12px";
  const pixels = Uint8ClampedArray.from(key.colours.flat().flatMap((rgb) => [...rgb, 255]));
  canvas.getContext("2d").putImageData(new ImageData(pixels, canvas.width), 0, 0);
  add(box, "span", {}, key.right);
}

// Plays the views of one section. Each is a sprite with a row of frames for every clip and label, or a plot.
function player(root, views) {
  root.className = "player";
  const controls = add(root, "div", { class: "controls" });
  const stage = add(root, "div", { class: "wide" });
  let view, image, tiles = [], timer = null, frame, frameText;

  function draw() {
    const time = Number(frame.value), seen = time < view.context;
    frameText.textContent = seen ? `context ${time + 1} of ${view.context}` : `future +${time - view.context + 1}`;
    frameText.style.color = seen ? "var(--context)" : "var(--forecast)";
    tiles.forEach(({ canvas, label }, row) => {
      const [width, height] = view.size, real = label === "truth" || label === "smoothed target";
      canvas.style.borderColor = `var(--${seen ? "context" : real ? "truth" : "forecast"})`;
      if (!image.naturalWidth) return;
      canvas.getContext("2d").drawImage(image, time * width, row * height, width, height, 0, 0, width, height);
    });
  }

  function show(index) {
    view = views[index];
    stage.replaceChildren();
    if (!view.size) return add(stage, "img", { src: view.source, alt: view.caption });
    const table = add(stage, "table"), header = add(table, "tr");
    for (const label of ["", ...view.labels]) add(header, "th", {}, label);
    tiles = view.clips.flatMap((name) => {
      const row = add(table, "tr");
      add(row, "td", {}, name);
      return view.labels.map((label) => {
        const canvas = add(add(row, "td"), "canvas", { width: view.size[0], height: view.size[1] });
        canvas.style.width = `${view.tile[0]}px`;
        return { canvas, label };
      });
    });
    for (const key of view.keys) colourKey(stage, key);
    frame.max = view.length - 1;
    image = Object.assign(new Image(), { onload: draw, src: view.source });
    draw();
  }

  if (views[0].size) {
    const button = add(controls, "button");
    [frame, frameText] = slider(controls, "Frame", views[0].length);
    const play = (on) => {
      clearInterval(timer);
      timer = on && setInterval(() => { frame.value = (Number(frame.value) + 1) % view.length; draw(); }, 250);
      button.textContent = on ? "Pause" : "Play";
    };
    button.onclick = () => play(!timer);
    frame.oninput = () => { play(false); draw(); };
    frame.value = views[0].context;
    play(true);
  }
  if (views.length > 1) {
    const [step, stepText] = slider(controls, "Training", views.length);
    step.oninput = () => { show(Number(step.value)); stepText.textContent = view.caption; };
    step.value = views.length - 1;
    step.oninput();
  } else {
    show(0);
    add(controls, "span", {}, view.caption);
  }
}

function ticks(low, high, whole) {
  const rough = (high - low) / 4, power = 10 ** Math.floor(Math.log10(rough));
  const gap = Math.max(power * [1, 2, 5, 10].find((factor) => factor * power >= rough), whole ? 1 : 0);
  const first = Math.ceil(low / gap), count = Math.floor(high / gap) - first + 1;
  return Array.from({ length: count }, (_, index) => Number(((first + index) * gap).toPrecision(6)));
}

function chart(root, { title, axis, lines }) {
  const figure = add(root, "figure"), points = lines.flatMap((line) => line.points);
  add(figure, "figcaption", {}, title);
  if (!points.length) return;
  const svg = add(figure, "svg", { width: 390, height: 200, role: "img", "aria-label": title });
  const [x, y] = [[56, 375], [165, 10]].map(([from, to], index) => {
    const values = points.map((point) => point[index]);
    let low = Math.min(...values), high = Math.max(...values);
    if (high - low <= 1e-6 * Math.abs(high)) [low, high] = [low - (Math.abs(low) / 2 || 1), high + (Math.abs(high) / 2 || 1)];
    return { at: (value) => from + ((value - low) / (high - low)) * (to - from), ticks: ticks(low, high, !index) };
  });
  for (const value of y.ticks) {
    add(svg, "line", { x1: 56, x2: 375, y1: y.at(value), y2: y.at(value), stroke: "#e6e8eb" });
    const text = value && Math.abs(value) < 1e-3 ? value.toExponential() : value;
    add(svg, "text", { x: 51, y: y.at(value) + 4, "text-anchor": "end" }, text);
  }
  for (const value of x.ticks) add(svg, "text", { x: x.at(value), y: 181, "text-anchor": "middle" }, value);
  add(svg, "text", { x: 215, y: 196, "text-anchor": "middle" }, axis);
  const legend = add(figure, "div", { class: "legend" });
  lines.forEach((line, index) => {
    const colour = COLOURS[index % COLOURS.length], places = line.points.map(([a, b]) => [x.at(a), y.at(b)]);
    add(svg, "polyline", { points: places.join(" "), fill: "none", stroke: colour, "stroke-width": 1.6 });
    if (places.length <= 20) for (const [cx, cy] of places) add(svg, "circle", { cx, cy, r: 2.5, fill: colour });
    if (lines.length > 1) add(legend, "span", { style: `color: ${colour}` }, `● ${line.name}`);
  });
}

for (const [id, views] of Object.entries(data.players)) if (views.length) player(document.getElementById(id), views);
for (const [id, charts] of Object.entries(data.charts)) for (const one of charts) chart(document.getElementById(id), one);
