// Labelling events and reviewing candidates. Keys act on the frame on screen, even while it plays.
import { button, element } from "./dom.js";

class Panel {
  constructor(player) {
    Object.assign(this, { player, saving: Promise.resolve(), pending: 0 });
    this.side = element("div", { className: "side" });
    this.last = element("div", { className: "clock last" });
    this.here = element("div", { className: "here" });
    player.middle.append(this.side);
    player.eventPanel = this;
    addEventListener("beforeunload", (event) => this.pending && event.preventDefault(), { signal: player.alive.signal });
    player.key("Ctrl+Z", null, () => this.undo());
    player.key("Z", "Undo your last label or decision", () => this.undo());
  }

  get options() {
    return this.player.data.events;
  }

  action(key, text, action, className) {
    this.player.key(key, text, action);
    return button(`${text} (${key})`, text, action, className);
  }

  finish(...children) {
    this.undoButton = button("Undo (Z)", "Undo your last label or decision", () => this.undo());
    this.theirs = element("div", { className: "clock theirs" });
    this.takeBack = button("Take that back", "Undo what was done elsewhere", () => this.send({ kind: "undo", undoes: this.player.state.theirs.at }));
    this.side.append(...children, this.undoButton, this.last, this.here, this.theirs, this.takeBack);
    this.onState(this.player.state);
  }

  undo() {
    this.send({ kind: "undo" });
  }

  // Marks are saved one at a time, in the order in which they were made.
  send(mark) {
    const { subject, partner, behaviors } = this.options;
    const body = JSON.stringify({ subject, partner, behaviors, ...mark });
    this.pending += 1;
    this.saving = this.saving
      .then(() => this.player.footage.get("act", { method: "POST", body }))
      .then((response) => response.json())
      .then((state) => this.player.setState(state))
      .catch((error) => this.player.say(error.message, true))
      .finally(() => (this.pending -= 1));
  }

  onState(state) {
    this.last.textContent = state.last ? `Last: ${state.last}.` : "";
    this.undoButton.disabled = !state.last;
    this.theirs.textContent = state.theirs ? `Elsewhere: ${state.theirs.text}.` : "";
    this.takeBack.hidden = !state.theirs;
    this.onFrame();
  }

  onFrame() {
    const { frame, state } = this.player;
    const now = (state.labels ?? []).filter((label) => label.start_frame <= frame && frame <= label.stop_frame);
    const names = now.map(({ behavior, subject, source }) => `${behavior} (${subject ? `${subject}, ` : ""}${source})`);
    this.here.textContent = names.length ? `Now: ${names.join(", ")}` : "";
  }
}

class Labeller extends Panel {
  constructor(player) {
    super(player);
    this.open = new Map();
    const { behaviors } = this.options;
    this.points = element("input", { type: "checkbox" });
    player.key("P", "Point events on or off", () => this.points.click());
    player.key("Escape", "Drop what was started", () => [...this.open.keys()].forEach((node) => this.close(node)));
    const toggle = (key, text, mark, instant) => {
      const node = this.action(key, text, () => {
        const { frame } = player;
        const started = this.open.get(node);
        if (started) {
          this.send({ ...started, span: [Math.min(started.frame, frame), Math.max(started.frame, frame)] });
          return this.close(node);
        }
        if (instant()) return this.send({ ...mark, kind: "point", span: [frame, frame] });
        this.open.set(node, { ...mark, frame, subject: this.options.subject, partner: this.options.partner });
        node.ariaPressed = true;
        player.say(`${text} from frame ${frame}. Press ${key} again at its last frame.`);
      });
      return Object.assign(node, { style: "overflow: hidden; text-overflow: ellipsis" });
    };
    const erase = () => this.send({ kind: "erase", span: [player.frame, player.frame] });
    player.key("Backspace", "", erase);
    this.finish(
      ...behaviors.map((name, at) => toggle(`${at + 1}`, name, { kind: "state", behaviors: [name] }, () => this.points.checked)),
      element("label", {}, this.points, "As point events (P)"),
      this.action("Delete", "Erase here", erase),
      element("h3", {}, "Watched in full"),
      element("div", { className: "clock" }, "Scores count only the stretches in which every event is labelled."),
      toggle("W", "Watched", { kind: "watched" }, () => false),
      button("I watched the whole video", "", () => this.send({ kind: "watched", span: [0, player.data.frames - 1] })),
      element("h3"),
    );
  }

  close(node) {
    this.open.delete(node);
    node.ariaPressed = false;
  }
}

class Reel extends Panel {
  constructor(player) {
    super(player);
    this.title = element("h3", { className: "reel" });
    this.range = element("div", { className: "range" });
    // A second press, before the next candidate is on screen, must not decide on it.
    const on = (key, text, action, style) => this.action(key, text, () => this.bout && !this.pending && action(), style);
    this.buttons = [
      on("Y", "Accept", () => this.send({ kind: "review", span: this.bout, kept: this.kept }), "primary"),
      on("X", "Reject", () => this.send({ kind: "review", span: this.bout })),
      on("I", "It starts here", () => this.trim([player.frame, Math.max(player.frame, this.kept[1])])),
      on("O", "It stops here", () => this.trim([Math.min(player.frame, this.kept[0]), player.frame])),
      on("N", "Skip", () => this.pick(this.candidates.find(([first]) => first > this.bout[0]) ?? this.candidates[0])),
    ];
    this.finish(this.title, this.range, ...this.buttons);
  }

  onState(state) {
    super.onState(state);
    if (!state.marks.candidate) return;
    const before = new Set(this.candidates?.map(String));
    const all = (this.candidates = state.marks.candidate);
    const returned = all.find((bout) => !before.has(String(bout)));
    const next = returned ?? all.find(([first]) => first >= this.bout?.[0]) ?? all[0];
    if (String(next) !== String(this.bout)) this.pick(next);
    this.title.textContent = all.length ? `${all.length} left to review` : "Nothing is left to review.";
    for (const node of this.buttons) node.disabled = !next;
  }

  pick(bout) {
    const { player } = this;
    this.bout = bout;
    this.trim(bout);
    const { padding } = this.options;
    player.loop = bout && [Math.max(bout[0] - padding, 0), Math.min(bout[1] + padding, player.data.frames - 1)];
    player.seek(bout ? player.loop[0] : player.wanted);
    if (bout && player.loop[1] > player.loop[0]) player.play(player.loop[0]);
  }

  trim(span) {
    this.kept = span;
    this.range.textContent = span ? `Frames ${span[0]} to ${span[1]}` : "";
    this.onFrame();
  }

  onFrame() {
    super.onFrame();
    const inside = this.kept?.[0] <= this.player.frame && this.player.frame <= this.kept[1];
    this.player.canvas.style.cssText = inside ? "outline: 4px solid #f58231; outline-offset: -4px" : "";
  }
}

export const attach = (player) => new (player.data.events.review ? Reel : Labeller)(player);
