// A trial's calls along time, with a lane for each caller.

const CIRCLE = "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0 -9 0";
// Later kinds are drawn over earlier ones, so that a refusal shows through a thousand reads.
const KINDS = {
  read: { label: "read", shape: CIRCLE },
  write: { label: "write", shape: CIRCLE },
  error: { label: "rejected or failed", shape: "M-4 -4h8v8h-8z" },
  unsure: { label: "in doubt", shape: "M0 -5.5l5.5 5.5l-5.5 5.5l-5.5 -5.5z" },
  fault: { label: "fault", shape: "M0 -5.5l6 10h-12z" },
  refused: { label: "refused", shape: "M-4.5 -4.5l9 9m0 -9l-9 9" },
};
const ROLES = ["agent", "worker", "actor", "harness", "unattributed"];
const LANE_HEIGHT = 42;
const AXIS_HEIGHT = 24;
const MARGIN = 28;
const LETTER_WIDTH = 6.7;
const MARK_SPACING = 5;
const SHORTEST_SPAN_MS = 1;
const DRAG_PIXELS = 4;

function kindOf(call) {
  if (call.outcome === "refused") return "refused";
  if (call.fault) return "fault";
  if (call.outcome === "committed") return call.write ? "write" : "read";
  return ["rejected", "failed"].includes(call.outcome) ? "error" : "unsure";
}

const shape = (kind) => svg("path", { class: `shape ${kind}`, d: KINDS[kind].shape });
const icon = (kind) => svg("svg", { class: "icon", viewBox: "-8 -8 16 16", "aria-hidden": true }, shape(kind));

class Timeline {
  constructor(trial, calls, select) {
    this.calls = calls;
    this.select = select;
    this.deadlines = Object.entries(trial.deadlines).map(([caller, at]) => ({ caller, time: at - trial.origin }));
    const callers = new Set([...trial.callers, ...[...this.deadlines, ...calls].map(({ caller }) => caller)]);
    const rank = (caller) => ROLES.indexOf(caller.split(":")[0]);
    this.lanes = [...callers].sort((a, b) => rank(a) - rank(b));
    this.height = AXIS_HEIGHT + this.lanes.length * LANE_HEIGHT;

    // A deadline long after the trial's end would squeeze every call into one corner.
    const came = this.deadlines.map(({ time }) => time).filter((time) => time <= trial.end - trial.origin);
    const times = [...came, ...calls.flatMap((call) => [call.time, call.time + (call.duration_ms ?? 0)])];
    this.first = this.from = times.reduce((a, b) => Math.min(a, b));
    this.whole = this.span = times.reduce((most, time) => Math.max(most, time - this.first), SHORTEST_SPAN_MS);

    const label = "Calls by caller and time";
    this.plot = svg("svg", { class: "plot", height: this.height, role: "img", "aria-label": label });
    const names = this.lanes.map((caller) => html("div", { class: "lane", title: caller }, caller));
    const oninput = () => this.pan(this.first + this.slider.value * (this.whole - this.span));
    this.slider = html("input", { type: "range", max: 1, step: "any", "aria-label": "Move the timeline", oninput });
    const gestures = { onwheel: (event) => this.wheel(event), onpointermove: (event) => this.drag(event) };
    const frame = html("div", { ...gestures, onpointerdown: (event) => this.grab(event) }, this.plot);
    this.node = div("timeline", div("lanes", names), frame, this.slider);
    this.node.style.setProperty("--lane", `${LANE_HEIGHT}px`);
    this.node.style.setProperty("--axis", `${AXIS_HEIGHT}px`);
    new ResizeObserver(() => this.draw()).observe(this.plot.parentNode);
  }

  show(calls, selected) {
    this.calls = calls;
    this.selected = selected;
    if (selected?.time < this.from || selected?.time > this.from + this.span) this.zoom(1);
    else this.draw();
  }

  /** Magnifies around the selected call. */
  zoom(factor) {
    const middle = this.selected?.time ?? this.from + this.span / 2;
    this.span = clamp(this.span / factor, SHORTEST_SPAN_MS, this.whole);
    this.pan(middle - this.span / 2);
  }

  pan(from) {
    this.from = clamp(from, this.first, this.first + this.whole - this.span);
    this.draw();
  }

  wheel(event) {
    const pixels = event.deltaX || (event.shiftKey ? event.deltaY : 0);
    if (!pixels || this.span === this.whole) return;
    event.preventDefault();
    this.pan(this.from + this.duration(pixels));
  }

  grab(event) {
    this.grip = { x: event.clientX, from: this.from };
  }

  drag(event) {
    if (!event.buttons) this.grip = null;
    const frame = event.currentTarget;
    const pixels = this.grip ? this.grip.x - event.clientX : 0;
    // A hand that shakes a little still clicks.
    if (Math.abs(pixels) < DRAG_PIXELS && !frame.hasPointerCapture(event.pointerId)) return;
    frame.setPointerCapture(event.pointerId);
    this.pan(this.grip.from + this.duration(pixels));
  }

  duration(pixels) {
    return (pixels / (this.width - 2 * MARGIN)) * this.span;
  }

  x(time) {
    return MARGIN + ((time - this.from) / this.span) * (this.width - 2 * MARGIN);
  }

  y(caller) {
    return this.top(caller) + 0.64 * LANE_HEIGHT;
  }

  top(caller) {
    return AXIS_HEIGHT + this.lanes.indexOf(caller) * LANE_HEIGHT;
  }

  draw() {
    this.slider.hidden = this.span === this.whole;
    this.slider.value = (this.from - this.first) / (this.whole - this.span) || 0;
    this.width = this.plot.clientWidth;
    if (this.width <= 2 * MARGIN) return;
    const visible = this.visible();
    const order = Object.keys(KINDS);
    this.plot.replaceChildren();
    fill(this.plot, {}, [
      this.lanes.map((lane) => svg("path", { class: "rule", d: `M0 ${this.top(lane) + 0.5}H${this.width}` })),
      this.ticks(),
      this.deadlines.map((deadline) => this.deadline(deadline)),
      visible.filter((call) => call.cause).map((call) => this.link(call)),
      this.labels(visible),
      this.selected && this.cursor(this.selected),
      visible.toSorted((a, b) => order.indexOf(a.kind) - order.indexOf(b.kind)).map((call) => this.mark(call)),
    ]);
  }

  /** One call of each kind for each spot in view: the width bounds what is drawn, however many calls there are. */
  visible() {
    const spots = new Map();
    for (const call of this.calls) {
      const x = this.x(call.time);
      const spot = `${call.caller} ${call.kind} ${Math.round(x / MARK_SPACING)}`;
      if (x >= 0 && x <= this.width && (call === this.selected || !spots.has(spot))) spots.set(spot, call);
    }
    return [...spots.values()];
  }

  ticks() {
    const rough = this.span / Math.max(1, this.width / 110);
    const power = Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].map((digit) => digit * 10 ** power).find((size) => size >= rough);
    const digits = Math.max(0, 3 - Math.floor(Math.log10(step)));
    const ticks = [];
    for (let n = Math.ceil(this.from / step); n * step <= this.from + this.span; n++) {
      const x = Math.round(this.x(n * step)) + 0.5;
      const line = svg("path", { class: "grid", d: `M${x} ${AXIS_HEIGHT}V${this.height}` });
      ticks.push(line, svg("text", { x, y: 16, "text-anchor": "middle" }, seconds(n * step, digits)));
    }
    return ticks;
  }

  deadline({ caller, time }) {
    const exact = this.x(time);
    const x = clamp(exact, 0, this.width);
    const top = this.top(caller);
    const label = `${exact < 0 ? "← " : ""}deadline ${duration(time)}${exact > this.width ? " →" : ""}`;
    const left = x > label.length * LETTER_WIDTH + 10;
    return svg(
      "g",
      { class: "deadline" },
      svg("rect", { x, y: top, width: this.width - x, height: LANE_HEIGHT }),
      x === exact && svg("line", { x1: x, x2: x, y1: top, y2: top + LANE_HEIGHT }),
      svg("text", { x: x + (left ? -6 : 6), y: top + LANE_HEIGHT - 3, "text-anchor": left ? "end" : "start" }, label),
    );
  }

  cursor({ time, caller }) {
    return svg("circle", { class: "cursor", cx: this.x(time), cy: this.y(caller), r: 10 });
  }

  link({ cause, time, caller }) {
    const [x, y] = [this.x(cause.time), this.y(caller)];
    return svg("path", { class: "link", d: `M${x} ${this.y(cause.caller)}V${y}H${this.x(time)}` });
  }

  /** Names a call only where the name cannot be taken for a neighbour's. */
  labels(visible) {
    return this.lanes.map((lane) => {
      const calls = visible.filter((call) => call.caller === lane).sort((a, b) => a.time - b.time);
      let free = 0;
      return calls.map((call, index) => {
        const width = call.name.length * LETTER_WIDTH;
        const x = Math.min(this.x(call.time) - 5, this.width - width - 6);
        const next = calls[index + 1] ? this.x(calls[index + 1].time) - 5 : Infinity;
        if (x < free || x + width > next) return null;
        free = x + width;
        return svg("text", { class: "name", x, y: this.y(lane) - 13 }, call.name);
      });
    });
  }

  mark(call) {
    const x = this.x(call.time);
    const length = Math.min(this.x(call.time + (call.duration_ms ?? 0)), this.width) - x;
    const transform = `translate(${x} ${this.y(call.caller)})`;
    return svg(
      "g",
      { class: `mark ${call.kind}`, transform, "data-call": call.id, onclick: () => this.select(call) },
      svg("title", {}, `#${call.id} ${call.name}: ${call.ending}`),
      length > 6 && svg("rect", { y: -2, width: length, height: 4, rx: 2 }),
      svg("circle", { r: 7 }),
      shape(call.kind),
    );
  }
}
