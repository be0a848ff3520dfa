// The video player that every page uses. Picture coordinates put (0, 0) at the centre of the first pixel.
import { button, clamp, element, sized } from "./dom.js";
import { Footage, maskPicture } from "./footage.js";

const TRAIL_FRAMES = 60;
const MARKS = {
  ...{ propagated: "#8fd0da", prompted: "#0b5563", suggested: "#e0a800", flagged: "#e03131" },
  ...{ watched: "#b9e2c1", candidate: "#f58231", labelled: "#4363d8" },
};
const TYPED_IN = "input:not([type=range], [type=checkbox], [type=radio]), textarea, [role=slider], [contenteditable=true]";
const CONTROLS = "a, button, input, select, summary, [role=option], [role=tab], [role=radio]";
const CONTROLS_KEYS = /^(Enter|Space|Arrow.*|Home|End)$/;

export class Player {
  constructor(parent, data) {
    Object.assign(this, { data, frame: -1, wanted: 0, zoom: 1, state: { marks: {} }, keys: [], run: 0 });
    this.centre = [(data.width - 1) / 2, (data.height - 1) / 2];
    this.footage = new Footage(data.url, data.chunk, () => this.draw(), data.blank);
    this.pictures = new Map();
    this.alive = new AbortController();
    this.build(parent);
    this.listen();
    this.show(Number(sessionStorage.getItem(`frame ${data.memory}`)));
    this.poll();
    if (data.events) import("./events.js").then(({ attach }) => this.alive.signal.aborted || attach(this));
  }

  build(parent) {
    const toggle = (text, key, on) => {
      const node = button(text, `${text} (${key})`, () => {
        node.ariaPressed = node.ariaPressed !== "true";
        this.draw();
      });
      this.key(key, `${text} on or off`, () => node.click());
      return Object.assign(node, { ariaPressed: on });
    };
    const slider = (text, min, max) => {
      const input = element("input", { type: "range", min, max, step: 0.05, value: 1, oninput: () => this.draw() });
      return [input, element("label", { ondblclick: () => ((input.value = 1), this.draw()) }, text, input)];
    };
    this.key("Space", "Play or pause", () => this.playButton.click());
    this.key("ArrowLeft", "Back a frame (Shift: 10)", (event) => this.step(event.shiftKey ? -10 : -1));
    this.key("ArrowRight", "On a frame (Shift: 10)", (event) => this.step(event.shiftKey ? 10 : 1));
    this.key("[", "Previous marked frame", () => this.toMark(-1));
    this.key("]", "Next marked frame", () => this.toMark(1));
    this.key("Home", "First frame", () => this.seek(0));
    this.key("End", "Last frame", () => this.seek(Infinity));
    this.key("+", "Zoom in (or the wheel)", () => this.zoomBy(1.4));
    this.key("-", "Zoom out", () => this.zoomBy(1 / 1.4));
    this.key("0", "Fit the picture", () => this.zoomBy(0));
    this.key("Shift+drag", "Pan", null);
    this.key("?", "This help", () => this.toggleHelp());

    this.canvas = element("canvas", { className: "picture", ariaLabel: "Video" });
    this.notice = element("div", { className: "notice", role: "status", hidden: true });
    this.help = element("dl", { className: "help", hidden: true });
    this.timeline = element("canvas", { className: "timeline", ariaLabel: "Timeline" });
    this.playButton = button("Play", "Play or pause (Space)", () => (this.playing ? this.seek(this.frame) : this.play()));
    this.number = element("input", { type: "number", min: 0, ariaLabel: "Frame" });
    this.number.onchange = () => (this.seek(Number(this.number.value)), this.number.blur());
    this.number.onkeydown = (event) => event.key === "Enter" && this.number.blur();
    this.clock = element("span", { className: "clock" });
    this.legend = element("span", { className: "legend" });
    const speeds = [0.1, 0.25, 0.5, 1, 2, 4].map((value) => element("option", { value, selected: value === 1 }, `${value}×`));
    this.speed = element("select", { ariaLabel: "Speed", onchange: () => this.playing && this.play() }, ...speeds);
    this.masks = toggle("Masks", "M", true);
    this.trails = toggle("Trails", "T", this.data.trails);
    this.trails.hidden = !this.data.trails;
    const [contrast, brightness] = [slider("Contrast", 0.5, 4), slider("Light", 0.3, 4)];
    [this.contrast, this.brightness] = [contrast[0], brightness[0]];
    this.video = element("video", { muted: true, preload: "none" });
    const stage = element("div", { className: "stage" }, this.canvas, this.notice, this.help);
    this.middle = element("div", { className: "middle" }, stage);
    const transport = element(
      "div",
      { className: "bar" },
      this.playButton,
      button("‹", "Back a frame (←)", () => this.step(-1)),
      this.number,
      button("›", "On a frame (→)", () => this.step(1)),
      this.speed,
      this.clock,
      element("span", { className: "gap" }),
      ...[this.legend, contrast[1], brightness[1], this.masks, this.trails],
      button("Fit", "Fit the picture (0)", () => this.zoomBy(0)),
      button("?", "Keyboard shortcuts (?)", () => this.toggleHelp()),
    );
    this.root = element("div", { className: "player" }, this.middle, this.timeline, transport);
    this.root.style.setProperty("--around", `${this.data.around}px`);
    parent.append(this.root);
  }

  // The key is left to the page while `when` says no.
  key(name, meaning, action, when = () => true) {
    this.keys.push({ name, meaning, action, when });
  }

  toggleHelp() {
    const names = { ArrowLeft: "←", ArrowRight: "→" };
    const rows = this.keys.filter((key) => key.meaning);
    this.help.replaceChildren(...rows.flatMap((key) => [element("dt", {}, names[key.name] ?? key.name), element("dd", {}, key.meaning)]));
    this.help.hidden = !this.help.hidden;
  }

  // Keys belong to a field that is typed in, to a dialog in front, and some to a control that was reached by keyboard.
  takes(event, name) {
    const [target] = event.composedPath();
    if (!this.canvas.offsetParent || target.matches?.(TYPED_IN)) return false;
    const dialogs = [...document.querySelectorAll("[role=dialog]")].filter((dialog) => dialog.checkVisibility?.() ?? true);
    if (dialogs.some((dialog) => !dialog.contains(this.root.getRootNode().host))) return false;
    return !(target === this.reached && target.matches(CONTROLS) && CONTROLS_KEYS.test(name));
  }

  listen() {
    const on = (node, type, action) => node.addEventListener(type, action, { capture: true, signal: this.alive.signal });
    for (const type of ["pointerdown", "pointerup"]) on(window, type, (event) => ([this.pointed, this.reached] = [event.timeStamp, null]));
    for (const node of [window, this.root]) on(node, "focusin", (event) => (this.reached = event.timeStamp - this.pointed < 200 ? null : event.composedPath()[0]));
    on(document, "visibilitychange", () => this.wake?.());
    const onKey = (event) => {
      this.pointed = -Infinity;
      let name = event.key === " " ? "Space" : event.key.length === 1 ? event.key.toUpperCase() : event.key;
      if (event.metaKey || (event.ctrlKey && !event.altKey)) name = `Ctrl+${event.shiftKey ? "Shift+" : ""}${name}`;
      const { action, when } = this.keys.findLast((key) => key.name === name) ?? {};
      if (!action || !when() || !this.takes(event, name)) return;
      event.preventDefault();
      event.stopPropagation();
      this.root.getRootNode().activeElement?.blur();
      action(event);
    };
    on(window, "keydown", onKey);
    this.resizing = new ResizeObserver(() => this.draw());
    this.resizing.observe(this.canvas);

    const canvas = this.canvas;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onwheel = (event) => (event.preventDefault(), this.zoomBy(Math.exp(-event.deltaY / 400), this.point(event)));
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      if (this.tool && event.button !== 1 && !event.shiftKey) this.tool.down(this.point(event), event);
      else this.grabbed = this.point(event);
    };
    canvas.onpointermove = (event) => {
      if (this.grabbed) this.moveTo(this.point(event), this.grabbed);
      else this.tool?.move(this.point(event));
      this.draw();
    };
    canvas.onpointerup = (event) => {
      if (!this.grabbed) this.tool?.up(this.point(event), event);
      this.grabbed = null;
      this.draw();
    };
    const scrub = (event) => event.buttons && this.seek((event.offsetX / this.timeline.clientWidth) * this.data.frames - 0.5);
    this.timeline.onpointerdown = (event) => (this.timeline.setPointerCapture(event.pointerId), scrub(event));
    this.timeline.onpointermove = scrub;
  }

  get scale() {
    return this.zoom * Math.min(this.canvas.clientWidth / this.data.width, this.canvas.clientHeight / this.data.height);
  }

  point(event) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    const offsets = [event.clientX - left - width / 2, event.clientY - top - height / 2];
    return offsets.map((offset, axis) => this.centre[axis] + offset / this.scale);
  }

  moveTo(from, to) {
    const limits = [this.data.width, this.data.height];
    this.centre = this.centre.map((value, axis) => clamp(value + to[axis] - from[axis], 0, limits[axis]));
  }

  zoomBy(factor, fixed = this.centre) {
    const zoom = clamp(this.zoom * factor, 1, 60);
    this.centre = this.centre.map((value, axis) => fixed[axis] + ((value - fixed[axis]) * this.zoom) / zoom);
    if (zoom === 1) this.centre = [(this.data.width - 1) / 2, (this.data.height - 1) / 2];
    this.zoom = zoom;
    this.draw();
  }

  // Called whenever the page runs again. `go` asks for a frame, or for a stretch to loop with a place to zoom to.
  update(data) {
    const changed = data.version !== this.data.version;
    this.data = data;
    if (changed) this.refresh();
    this.draw();
    const go = data.go;
    if (go?.id === this.went) return;
    [this.went, this.loop] = [go?.id, go?.last == null ? null : [go.frame, go.last]];
    if (!go) return;
    this.zoomBy(0);
    if (go.place) {
      this.zoomBy(Math.min(data.width, data.height) / go.place[2]);
      if (this.zoom > 1) this.centre = go.place.slice(0, 2);
    }
    if (go.speed) this.speed.value = go.speed;
    this.seek(go.frame);
    if (this.loop) this.play(go.frame);
    this.refresh();
  }

  step(frames) {
    this.seek((this.playing ? this.frame : this.wanted) + frames, Math.sign(frames));
  }

  toMark(sign) {
    const starts = Object.values({ ...this.state.marks, watched: [] }).flat().map(([first, last]) => clamp(this.wanted + sign, first, last));
    const ahead = starts.filter((frame) => (frame - this.wanted) * sign > 0);
    if (ahead.length) this.seek(ahead.reduce((a, b) => ((a - b) * sign < 0 ? a : b)));
  }

  seek(frame, direction = 1) {
    this.run += 1;
    this.playing = false;
    this.playButton.textContent = "Play";
    this.video.pause();
    return this.show(frame, direction);
  }

  // Fetch one picture at a time, always the latest wanted. The frame number changes only together with the picture.
  async show(frame, direction = 1) {
    this.wanted = clamp(Math.round(frame) || 0, 0, this.data.frames - 1);
    if (this.fetching) return this.fetching;
    const fetchWanted = async () => {
      for (let target; target !== this.wanted; ) {
        target = this.wanted;
        this.footage.shapes(target);
        const picture = await this.footage.still(target).catch((error) => this.say(error.message, true));
        await this.footage.timed;
        this.present(target, picture);
      }
      this.fetching = null;
      sessionStorage.setItem(`frame ${this.data.memory}`, this.frame);
      const near = [1, 2, 3, -1].map((offset) => this.frame + offset * direction);
      for (const next of near.filter((next) => next >= 0 && next < this.data.frames)) {
        if (this.fetching) break;
        this.footage.shapes(next);
        await this.footage.still(next).catch(() => {});
      }
    };
    return (this.fetching = fetchWanted());
  }

  present(frame, picture) {
    Object.assign(this, { frame, picture });
    if (this.root.getRootNode().activeElement !== this.number) this.number.value = frame;
    this.clock.textContent = `of ${this.data.frames - 1} · ${(this.footage.times[frame] ?? 0).toFixed(2)} s`;
    this.draw();
    this.root.dataset.frame = frame;
    this.eventPanel?.onFrame();
    const paused = this.playing ? null : frame;
    if (paused === this.paused) return;
    this.paused = paused;
    clearTimeout(this.reporting);
    this.reporting = setTimeout(() => this.alive.signal.aborted || this.onPause?.(paused), 150);
  }

  async play(from = this.frame) {
    const run = (this.run += 1);
    this.playing = true;
    this.playButton.textContent = "Pause";
    await Promise.all([this.footage.timed, this.fetching]);
    if (run !== this.run) return;
    const [first, last] = this.loop ?? [0, this.data.frames - 1];
    const start = from >= last || from < first ? first : from;
    const { video, footage } = this;
    const finish = () => run === this.run && (this.loop ? this.play(first) : this.seek(last));
    if (this.state.playable && !video.error) {
      video.src ||= `${this.data.url}/video`;
      Object.assign(video, { currentTime: footage.times[start] + 1e-4, playbackRate: Number(this.speed.value) });
      Object.assign(video, { onended: finish, onerror: () => run === this.run && this.play() });
      const onFrame = (_, { mediaTime }) => {
        if (run !== this.run) return;
        // Copy the picture now: by the next repaint the video may have moved on, and the masks would not match.
        const copy = (this.copy ??= new OffscreenCanvas(video.videoWidth, video.videoHeight));
        copy.getContext("2d").drawImage(video, 0, 0);
        const frame = footage.frameAt(mediaTime);
        if (!video.seeking && frame > last) return finish();
        this.present((this.wanted = frame), copy);
        footage.shapes(Math.min(frame + this.data.chunk, last));
        video.requestVideoFrameCallback(onFrame);
      };
      video.requestVideoFrameCallback(onFrame);
      return video.play().catch(() => {});
    }
    // Until the browser has a file that it can play, stills keep the pace.
    const began = performance.now();
    for (let frame = start; run === this.run && frame < last; ) {
      frame = Math.min(last, footage.frameAt(footage.times[start] + ((performance.now() - began) / 1000) * this.speed.value));
      const picture = await footage.still(frame).catch(() => null);
      if (run === this.run) this.present((this.wanted = frame), picture);
      await new Promise(requestAnimationFrame);
    }
    finish();
  }

  say(text, error = false) {
    clearTimeout(this.fading);
    Object.assign(this.notice, { textContent: text, hidden: !text, className: error ? "notice error" : "notice" });
    this.fading = setTimeout(() => (this.notice.hidden = true), error ? 10000 : 6000);
  }

  async refresh() {
    const asked = (this.stateNumber ??= 0);
    const state = await this.footage.get("state").then((response) => response.json(), () => null);
    if (state && asked === this.stateNumber) this.setState(state);
  }

  async poll() {
    while (!this.alive.signal.aborted) {
      await this.refresh();
      await new Promise((resolve) => ((this.wake = resolve), setTimeout(resolve, this.state.job?.active ? 400 : 2500)));
    }
  }

  setState(state) {
    this.stateNumber += 1;
    const before = this.state;
    this.state = state;
    this.footage.expect(state.version);
    if (state.version !== this.data.version && state.version !== before.version) this.onOutdated?.(state.version);
    const kinds = Object.keys(MARKS).filter((kind) => state.marks[kind]?.length);
    this.legend.replaceChildren(...kinds.map((kind) => element("span", { style: `--swatch: ${MARKS[kind]}` }, kind)));
    this.tool?.onState(state, before);
    this.eventPanel?.onState(state);
    this.draw();
  }

  draw() {
    const context = sized(this.canvas);
    const { width, height } = this.data;
    const scale = this.scale;
    context.translate(this.canvas.clientWidth / 2, this.canvas.clientHeight / 2);
    context.scale(scale, scale);
    context.translate(-this.centre[0], -this.centre[1]);
    context.imageSmoothingEnabled = scale < 4;
    if (this.contrast.value !== "1" || this.brightness.value !== "1") {
      context.filter = `brightness(${this.brightness.value}) contrast(${this.contrast.value})`;
    }
    if (this.picture) context.drawImage(this.picture, -0.5, -0.5, width, height);
    context.filter = "none";
    if (this.data.blank) Object.assign(context, { fillStyle: "#e9eef1" }).fillRect(-0.5, -0.5, width, height);
    Object.assign(context, { lineWidth: 2 / scale, lineJoin: "round", font: `600 ${12 / scale}px sans-serif`, textAlign: "center" });
    if (this.frame >= 0) {
      const shapes = this.footage.shapes(this.frame - (this.frame % this.data.stride));
      if (this.trails.ariaPressed === "true") this.drawTrails(context);
      if (this.masks.ariaPressed === "true") this.drawMasks(context, this.frame % this.data.stride ? [] : shapes);
      this.drawRings(context, shapes);
      this.tool?.draw(context, shapes);
    }
    this.drawTimeline();
  }

  // Animals that the page is not asking about are faded.
  emphasise(context, individual) {
    context.globalAlpha = !this.data.focus?.length || this.data.focus.includes(individual) ? 1 : 0.25;
  }

  drawMasks(context, shapes) {
    const pictures = new Map();
    for (const shape of shapes.filter((shape) => shape.runs)) {
      pictures.set(shape, this.pictures.get(shape) ?? maskPicture(shape));
      this.emphasise(context, shape.individual);
      context.drawImage(pictures.get(shape), shape.box[0] - 0.5, shape.box[1] - 0.5);
    }
    this.pictures = pictures;
    for (const shape of shapes.filter((shape) => shape.points)) {
      this.emphasise(context, shape.individual);
      Object.assign(context, { strokeStyle: "#fff", fillStyle: shape.colour, lineWidth: 1 / this.scale });
      for (const [x, y] of shape.points) {
        context.beginPath();
        context.arc(x, y, 3.5 / this.scale, 0, 2 * Math.PI);
        context.fill();
        context.stroke();
      }
    }
    this.root.dataset.points = shapes.reduce((count, shape) => count + (shape.points?.length ?? 0), 0);
    for (const shape of new Map(shapes.filter((shape) => shape.box).map((shape) => [shape.individual, shape])).values()) {
      const place = [shape.x, shape.box[1] - 5 / this.scale];
      Object.assign(context, { strokeStyle: "#ffffffd0", fillStyle: shape.colour, lineWidth: 3 / this.scale });
      this.emphasise(context, shape.individual);
      context.strokeText(shape.individual, ...place);
      context.fillText(shape.individual, ...place);
    }
    this.root.dataset.masks = pictures.size;
  }

  // With `ringed`, the animals that the page is asking about are circled too.
  drawRings(context, shapes) {
    const asked = shapes.filter((shape) => this.data.ringed && this.data.focus.includes(shape.individual));
    const names = [...new Set(asked.map((shape) => shape.individual))];
    for (const name of names) {
      const corners = asked.filter((shape) => shape.individual === name).flatMap(({ box }) => [box.slice(0, 2), box.slice(-2)]);
      const [[x0, x1], [y0, y1]] = [0, 1].map((axis) => [Math.min, Math.max].map((end) => end(...corners.map((corner) => corner[axis]))));
      Object.assign(context, { globalAlpha: 1, strokeStyle: "#ffd43b", lineWidth: 3 / this.scale });
      context.beginPath();
      context.arc((x0 + x1) / 2, (y0 + y1) / 2, Math.hypot(x1 - x0, y1 - y0) / 2 + 20 / this.scale, 0, 2 * Math.PI);
      context.stroke();
    }
    this.root.dataset.ringed = names;
  }

  drawTrails(context) {
    const trails = new Map();
    const { stride } = this.data;
    const now = this.frame - (this.frame % stride);
    for (let frame = now; frame >= Math.max(0, now - TRAIL_FRAMES); frame -= stride) {
      for (const shape of this.footage.shapes(frame).filter((shape) => shape.trail)) {
        const trail = trails.get(shape.individual) ?? { path: new Path2D(), colour: shape.colour };
        trail.path[trail.frame === frame + stride ? "lineTo" : "moveTo"](shape.x, shape.y);
        trails.set(shape.individual, Object.assign(trail, { frame }));
      }
    }
    for (const [individual, { path, colour }] of trails) {
      this.emphasise(context, individual);
      context.strokeStyle = colour;
      context.stroke(path);
    }
  }

  drawTimeline() {
    const context = sized(this.timeline);
    const { clientWidth: width, clientHeight: height } = this.timeline;
    const span = (colour, [first, last], top) => {
      const each = width / this.data.frames;
      context.fillStyle = colour;
      context.fillRect(Math.min(first * each, width - 2), top, Math.max((last - first + 1) * each, 2), height - 2 * top);
    };
    span("#e9eef1", [0, this.data.frames], 0);
    if (this.loop) span("#c9d6dc", this.loop, 0);
    for (const [kind, colour] of Object.entries(MARKS)) this.state.marks[kind]?.forEach((run) => span(colour, run, kind === "labelled" ? 9 : 5));
    context.fillStyle = "#111";
    context.fillRect(clamp(((this.frame + 0.5) / this.data.frames) * width - 1, 0, width - 2), 0, 2, height);
  }

  destroy() {
    this.run += 1;
    this.alive.abort();
    this.resizing.disconnect();
    this.video.removeAttribute("src");
    this.video.load();
    this.root.remove();
  }
}
