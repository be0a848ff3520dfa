// The annotation tools on top of the player. Every action goes to the server at once, in order, until it is saved.
import { button, clamp, element } from "./dom.js";
import { KeypointPanel } from "./keypoints.js";

const TOOLS = [
  ["click", "Click or box", "C", "Left click includes, right click excludes, dragging draws a rectangle"],
  ["circle", "Circle", "O", "Drag from the middle of the animal outwards"],
  ["polygon", "Polygon", "P", "Click the corners; Enter or a right click closes it"],
  ["brush", "Brush", "B", "Paint; the right button erases"],
  ["eraser", "Eraser", "E", "Rub out"],
  ["keypoints", "Keypoints", "K", "Left click places the marked keypoint, right click marks it hidden, dragging moves one"],
];
const same = (a, b) => a && b && a.label === b.label && a.individual === b.individual;
// An object is chosen by its id, which outlasts renaming, here or in another tab.
const choiceOf = (object) => ({ label: object.label, id: object.ids[0] });
const ON_NO_OBJECT = ["undo", "redo", "add", "empty", "predict", "carry", "forget", "stop"];

export class Editor {
  constructor(player) {
    Object.assign(this, { player, objects: [], corners: [], painting: player.data.mode === "paint" });
    this.store = `actions ${player.data.memory}`;
    this.queue = JSON.parse(sessionStorage.getItem(this.store) ?? "[]");
    this.choice = JSON.parse(sessionStorage.getItem(`chosen ${player.data.memory}`));
    player.tool = this;
    player.canvas.style.cursor = "crosshair";
    player.root.prepend(this.toolbar());
    player.middle.append(this.panel());
    this.choose(this.painting ? "brush" : "click");
    const warn = (event) => this.queue.length && event.preventDefault();
    addEventListener("beforeunload", warn, { signal: player.alive.signal });
    this.adding = this.queue.some((action) => action.do === "add");
    this.flush();
  }

  command(text, key, meaning, action, className) {
    const node = button(text, key ? `${meaning} (${key})` : meaning, action, className);
    if (key) this.player.key(key, meaning, () => node.click());
    return node;
  }

  toolbar() {
    const { player } = this;
    const tools = TOOLS.filter(([name]) => !this.painting || !["click", "keypoints"].includes(name));
    this.buttons = new Map(tools.map(([name, text, key, meaning]) => [name, this.command(text, key, text, () => (this.choose(name), player.say(meaning)))]));
    this.size = element("input", { type: "range", min: 1, max: 60, value: 10, ariaLabel: "Brush size", title: "Brush size (, and .)" });
    player.key(",", "Smaller brush", () => (this.size.stepDown(2), player.draw()));
    player.key(".", "Larger brush", () => (this.size.stepUp(2), player.draw()));
    player.key("Enter", "Close the polygon", () => this.closePolygon(), () => this.corners.length);
    player.key("Escape", "Drop the shape; stop propagating", () => {
      [this.corners, this.drag] = [[], null];
      if (player.state.job?.active && player.state.job.own) this.send({ do: "stop" });
      player.draw();
    });
    player.key("1…9", "Choose an object", null);
    for (let number = 1; number <= 9; number++) player.key(`${number}`, null, () => this.objects[number - 1] && this.select(choiceOf(this.objects[number - 1])));
    player.key("Ctrl+Y", null, () => this.send({ do: "redo" }));
    this.saved = element("span", { className: "clock saved" });
    const rule = () => element("span", { className: "rule" });
    return element(
      "div",
      { className: "bar" },
      ...[...this.buttons.values(), this.size, rule()],
      this.command("Undo", "Ctrl+Z", "Undo", () => this.send({ do: "undo" })),
      this.command("Redo", "Ctrl+Shift+Z", "Redo", () => this.send({ do: "redo" })),
      rule(),
      this.command("Clear", "Delete", "Delete this object's mask here, or the marked keypoint", () =>
        this.tool === "keypoints" ? this.keypoints.act({ do: "unplace" }) : this.edit({ do: "clear" }),
      ),
      this.command("Hidden", "H", "This object is not in this frame", () => this.edit({ do: "absent" })),
      this.command("No animal", "N", "This frame has no animal", () => this.send({ do: "empty", frame: player.frame })),
      ...(this.painting ? [] : [this.command("Use model", "U", "Accept the model's masks here", () => this.send({ do: "predict", frame: player.frame }))]),
      element("span", { className: "gap" }),
      this.saved,
    );
  }

  panel() {
    this.list = element("div", { className: "objects", role: "listbox", ariaLabel: "Objects" });
    const side = element("div", { className: "side" }, element("h3", {}, this.painting ? "Labels" : "Objects"), this.list);
    if (this.painting) return side;
    this.keypoints = new KeypointPanel(this);
    side.append(this.keypoints.node, this.objectForm(), element("h3", {}, "Propagate"), this.propagation());
    return side;
  }

  objectForm() {
    const label = (this.label = element("input", { placeholder: "Label, such as mouse", ariaLabel: "Label", required: true, maxLength: 200 }));
    const name = element("input", { placeholder: "Name (optional)", ariaLabel: "Name", maxLength: 200 });
    const kind = element("input", { placeholder: "Part of, such as squid", ariaLabel: "Part of", hidden: true, maxLength: 200 });
    const roles = { animal: "A whole animal", part: "A part (head, mantle)", scenery: "Scenery (ground, LED)" };
    const options = Object.entries(roles).map(([value, text]) => element("option", { value }, text));
    const role = element("select", { ariaLabel: "Role", onchange: () => (kind.hidden = role.value !== "part") }, ...options);
    const add = element("button", { title: "Add an object (A)" }, "Add object");
    this.player.key("A", "Add another object", () => add.click());
    const onsubmit = (event) => {
      event.preventDefault();
      this.send({ do: "add", label: label.value, individual: name.value, role: role.value, part_of: kind.value });
      name.value = "";
      this.player.root.getRootNode().activeElement?.blur();
    };
    return element("form", { onsubmit }, label, name, role, kind, add);
  }

  propagation() {
    const field = (text) => element("input", { type: "number", min: 1, placeholder: "auto", ariaLabel: text });
    const [frames, stride] = [field("Frames"), field("Stride")];
    const only = element("input", { type: "checkbox", style: "width: auto; height: auto" });
    const start = (direction) => () => {
      const options = { frames: Number(frames.value) || null, stride: Number(stride.value) || null, direction };
      this.send({ do: "propagate", frame: this.player.frame, only: only.checked, ...options });
    };
    this.starters = [
      this.command("◂ Backward", "D", "Propagate backward", start("backward"), "primary"),
      this.command("Forward ▸", "F", "Propagate forward", start("forward"), "primary"),
    ];
    this.progress = element("progress", { hidden: true, style: "width: 100%; align-self: center" });
    this.stop = Object.assign(this.command("Stop", null, "Stop propagating (Escape)", () => this.send({ do: "stop" })), { hidden: true });
    return element(
      "div",
      { className: "group" },
      element("label", {}, "Frames", frames),
      element("label", {}, "Stride", stride),
      element("label", { className: "wide", style: "display: flex" }, only, "Only the chosen object"),
      ...[...this.starters, this.progress, this.stop],
      this.command("Reset memory", null, "Make SAM 2 forget the frames prompted so far", () => this.send({ do: "forget" }), "wide"),
    );
  }

  choose(tool) {
    Object.assign(this, { tool, corners: [] });
    this.buttons.forEach((node, name) => (node.ariaPressed = name === tool));
    if (this.keypoints) this.keypoints.node.hidden = tool !== "keypoints";
    if (this.objects.length) this.player.draw();
  }

  select(choice) {
    Object.assign(this, { choice, adding: false });
    sessionStorage.setItem(`chosen ${this.player.data.memory}`, JSON.stringify(choice));
    this.player.draw();
  }

  get selected() {
    return this.objects.find(({ label, ids }) => label === this.choice?.label && ids.includes(this.choice.id));
  }

  // Only on opening and after the tab's own actions: strokes must not pass to another animal because of another tab.
  selectSome() {
    if (!this.selected && !this.adding && this.objects.length) this.select(choiceOf(this.objects.at(this.painting ? 0 : -1)));
  }

  onState(state, before) {
    this.objects = state.objects;
    const asked = !before.objects && this.objects.find((object) => same(object, this.player.data.chosen));
    if (asked) this.select(choiceOf(asked));
    if (!before.objects || !this.choice) this.selectSome();
    if (this.painting) return;
    if (!this.label.value && !before.objects) this.label.value = this.objects.at(-1)?.label ?? "";
    if (!this.objects.length && !before.objects) this.player.say("Type a label on the right and add an object. Then drag a box around that animal.");
    const { job } = state;
    this.progress.hidden = this.stop.hidden = !job?.active;
    this.starters.forEach((node) => (node.hidden = Boolean(job?.active)));
    if (job?.share) this.progress.value = job.share;
    else this.progress.removeAttribute("value");
    if (job?.active) this.player.say(job.text);
    if (!before.job?.active) return;
    // Follow the masks as they arrive, unless the person has gone elsewhere.
    const following = job?.own && job.frame != null && [before.job.frame, ...(job.starts ?? [])].includes(this.player.wanted);
    if (following && job.frame !== before.job.frame && !this.player.playing && !this.drag) this.player.seek(job.frame);
    if (!job?.active) this.player.say(job?.text, job?.failed);
  }

  listObjects(shapes) {
    const rows = this.objects.map((object) => [object, same(object, this.selected), shapes.find((shape) => same(shape, object))?.status ?? ""]);
    if (JSON.stringify(rows) === this.listed) return;
    this.listed = JSON.stringify(rows);
    const row = ([object, chosen, status]) => {
      const key = { label: object.label, object: object.ids[0] };
      const text = this.painting ? object.label : object.role === "part" ? `${object.individual} · ${object.label}` : object.individual;
      const rename = () => {
        const name = prompt("Name", object.individual);
        if (name) this.send({ do: "rename", ...key, name });
      };
      const swatch = element("input", { type: "color", value: object.colour, title: "Colour", disabled: this.painting });
      Object.assign(swatch, { onclick: (event) => event.stopPropagation(), onchange: () => this.send({ do: "colour", ...key, colour: swatch.value }) });
      const extras = this.painting ? [] : [button("✎", "Rename", rename), button("×", "Remove (can be undone)", () => this.send({ do: "remove", ...key }))];
      const properties = { className: "object", role: "option", ariaSelected: Boolean(chosen), title: `${object.individual} (${object.label}) ${status}`, onclick: () => this.select(choiceOf(object)) };
      return element("div", properties, swatch, element("span", { className: "name" }, text), element("small", {}, status.split(":")[0]), ...extras);
    };
    this.list.replaceChildren(...rows.map(row));
  }

  edit(action) {
    if (this.selected || this.adding) return this.send({ frame: this.drag?.frame ?? this.player.frame, ...action });
    this.player.say(this.objects.length ? "Choose an object first, on the right." : "Add an object first: type its label on the right.", true);
  }

  // After an "add" that is still on its way, actions belong to the object that it will make.
  target(action) {
    if (action.object || ON_NO_OBJECT.includes(action.do) || action.only === false) return {};
    return this.adding ? { newest: true } : { label: this.choice?.label, object: this.choice?.id };
  }

  send(action) {
    this.queue.push({ id: `${Date.now()}-${Math.random()}`, sam: this.player.data.sam, ...this.target(action), ...action });
    if (action.do === "add") this.adding = true;
    this.keypoints?.onSent(action);
    sessionStorage.setItem(this.store, JSON.stringify(this.queue));
    this.flush();
  }

  async flush() {
    if (this.flushing) return;
    const { player } = this;
    this.flushing = true;
    while (this.queue.length) {
      this.saved.textContent = "Saving…";
      const action = this.queue[0];
      try {
        const reply = await player.footage.get("act", { method: "POST", body: JSON.stringify(action) }).then((response) => response.json());
        player.footage.replace(reply.frame, reply.shapes);
        if (["undo", "redo"].includes(action.do) && reply.frame != null) player.seek(reply.frame);
        const had = this.selected;
        player.setState(reply.state);
        if (reply.added && this.adding) this.select(reply.added);
        if (had && ["undo", "redo", "remove"].includes(action.do)) this.selectSome();
        this.keypoints?.onSaved(action, reply);
        if (reply.message) player.say(reply.message);
        if (action.do === "propagate") player.wake();
      } catch (error) {
        if (!error.status || error.status === 404) {
          player.say("Not saved yet: the dashboard does not answer. Start it again and reload this page.", true);
          if (player.alive.signal.aborted) return;
          await new Promise((resolve) => setTimeout(resolve, 2000));
          continue;
        }
        player.say(error.message, true);
        this.keypoints?.onRefused(action);
      }
      this.queue.shift();
      this.adding = this.queue.some((waiting) => waiting.do === "add");
      sessionStorage.setItem(this.store, JSON.stringify(this.queue));
      player.draw();
    }
    this.saved.textContent = "All saved";
    this.flushing = false;
  }

  down(point, event) {
    if (this.player.playing) this.player.seek(this.player.frame);
    this.drag = { points: [point], right: event.button === 2 || event.ctrlKey, frame: this.player.frame };
  }

  move(point) {
    this.pointer = point;
    this.drag?.points.push(point);
  }

  // What a drag would do if it ended now.
  gesture({ points, right }) {
    const [start, end] = [points[0], points.at(-1)];
    const reach = Math.hypot(end[0] - start[0], end[1] - start[1]);
    const dragged = reach * this.player.scale > 5;
    if (this.tool === "brush" || this.tool === "eraser") {
      return { do: "brush", points, radius: this.radius, erase: right || this.tool === "eraser" };
    }
    if (this.tool === "click") return dragged && !right ? { do: "box", box: [...start, ...end] } : { do: "point", point: start, include: !right };
    if (this.tool !== "circle" || !dragged) return null;
    const around = (_, index) => [start[0] + reach * Math.cos((index * Math.PI) / 24), start[1] + reach * Math.sin((index * Math.PI) / 24)];
    return { do: "outline", points: Array.from({ length: 48 }, around) };
  }

  get radius() {
    return clamp(this.size.value / this.player.scale, 0.5, 500);
  }

  up(point) {
    if (!this.drag) return;
    this.drag.points.push(point);
    const action = this.gesture(this.drag);
    if (action) this.edit(action);
    else if (this.tool === "keypoints") this.keypoints.gesture(this.drag);
    else if (this.tool === "polygon" && this.drag.right) this.closePolygon();
    else if (this.tool === "polygon") this.corners.push(point);
    this.drag = null;
  }

  closePolygon() {
    if (this.corners.length >= 3) this.edit({ do: "outline", points: this.corners });
    this.corners = [];
    this.player.draw();
  }

  draw(context, shapes) {
    this.listObjects(shapes);
    const pixel = 1 / this.player.scale;
    const colour = this.selected?.colour ?? "#ffffff";
    const trace = (points, close, style, width) => {
      Object.assign(context, { strokeStyle: style, lineWidth: width, lineCap: "round" });
      context.beginPath();
      [points[0], ...points].forEach((point) => context.lineTo(...point));
      if (close) context.closePath();
      context.stroke();
    };
    const dot = ([x, y], radius, fill) => {
      Object.assign(context, { fillStyle: fill, strokeStyle: "#fff", lineWidth: 1.5 * pixel });
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      context.fill();
      context.stroke();
    };
    const stored = (shapes.find((shape) => same(shape, this.selected))?.clicks ?? []).map(([x, y, include]) => ({ do: "point", point: [x, y], include }));
    const find = (list, key) => list.find((item) => same(item, key));
    this.keypoints?.update(this.selected, find(shapes, this.selected));
    for (const shape of shapes) this.keypoints?.draw(context, shape, find(this.objects, shape)?.keypoints ?? [], same(shape, this.selected));
    const waiting = this.queue.filter((action) => action.frame === this.player.frame);
    for (const action of [...stored, ...waiting, this.drag && this.gesture(this.drag)].filter(Boolean)) {
      const [x0, y0, x1, y1] = action.box ?? [];
      if (action.do === "point") dot(action.point, 4.5 * pixel, action.include ? "#2f9e44" : "#e03131");
      if (action.do === "place") dot(action.point, 4 * pixel, colour);
      if (action.do === "box") trace([[x0, y0], [x1, y0], [x1, y1], [x0, y1]], true, colour, 2 * pixel);
      if (action.do === "outline") trace(action.points, true, colour, 2 * pixel);
      if (action.do === "brush") trace(action.points, false, action.erase ? "#ffffff90" : `${colour}90`, 2 * action.radius);
    }
    if (this.corners.length) trace([...this.corners, this.pointer ?? this.corners[0]], false, colour, 2 * pixel);
    if (this.pointer && ["brush", "eraser"].includes(this.tool)) dot(this.pointer, this.radius, "#00000020");
  }
}
