// The editor's keypoint tool: naming a label's keypoints, and placing them one after another.
import { element } from "./dom.js";

export class KeypointPanel {
  constructor(editor) {
    Object.assign(this, { editor, player: editor.player, object: null, points: [], chosen: null, skipped: [], replaced: new Map() });
    this.input = element("input", { placeholder: "Names, such as head, tail", ariaLabel: "Keypoint names" });
    const onsubmit = (event) => {
      event.preventDefault();
      editor.edit({ do: "define", names: this.input.value.split(",").map((name) => name.trim()).filter(Boolean) });
      this.player.root.getRootNode().activeElement?.blur();
    };
    this.list = element("div", { className: "objects keypoints", role: "listbox", ariaLabel: "Keypoints" });
    this.player.key("J", "Next keypoint", () => this.pick(this.names.indexOf(this.marked) + 1));
    const buttons = [
      editor.command("Confirm", "Y", "The carried keypoints of this object are right", () => editor.edit({ do: "confirm" })),
      editor.command("Carry", null, "Carry placed keypoints to the other frames that have masks", () => editor.edit({ do: "carry" })),
    ];
    const form = element("form", { onsubmit }, this.input, element("button", {}, "Set keypoints"));
    this.node = element("div", { className: "posing" }, element("h3", {}, "Keypoints"), form, this.list, element("div", { className: "group" }, ...buttons));
  }

  get names() {
    return this.object?.keypoints ?? [];
  }

  // Those that a person has placed or hidden in this frame, with the clicks that are still on their way.
  get done() {
    const done = new Set(this.points.filter((point) => !point.carried).map((point) => point.name));
    const here = ({ frame, label, object, newest }) => frame === this.player.frame && (newest || (label === this.object?.label && this.object.ids.includes(object)));
    for (const action of this.editor.queue.filter((action) => ["place", "hide"].includes(action.do) && here(action))) {
      done.add(action.name ?? this.names.find((name) => !done.has(name) && !action.skipped.includes(name)));
    }
    return done;
  }

  // What the next click places: the one chosen, or else the first still to do. It follows from what is stored.
  get marked() {
    const { done } = this;
    return this.names.includes(this.chosen) ? this.chosen : this.names.find((name) => !done.has(name) && !this.skipped.includes(name));
  }

  pick(index) {
    const { done, names } = this;
    this.chosen = names[index % names.length];
    this.skipped = names.slice(0, index % names.length).filter((name) => !done.has(name));
    this.player.draw();
  }

  // Place, hide or take away the marked keypoint. Until all before is saved, only the server can tell which that is.
  act(action) {
    const { editor, player, chosen, skipped } = this;
    const sure = chosen || (!editor.queue.length && player.footage.knows(player.frame));
    editor.edit({ ...action, name: sure ? this.marked : undefined, skipped, chosen, replacing: this.done.has(chosen) });
    this.chosen = null;
    player.draw();
  }

  // Dragging from one of the object's keypoints moves that one, and leaves the mark where it is.
  gesture({ points, right }) {
    if (right) return this.act({ do: "hide" });
    const apart = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]) * this.player.scale;
    const waiting = this.editor.queue.filter((action) => action.do === "place" && action.frame === this.player.frame);
    const placed = [...waiting.map(({ shown, point }) => ({ name: shown, at: point })).reverse(), ...this.points];
    const near = placed.filter(({ at }) => at && apart(at, points[0]) < 8).sort((a, b) => apart(a.at, points[0]) - apart(b.at, points[0]));
    const dragged = apart(points[0], points.at(-1)) > 3 && near[0]?.name;
    if (dragged) this.editor.edit({ do: "place", point: points.at(-1), name: dragged, shown: dragged });
    else this.act({ do: "place", point: points.at(-1), shown: this.marked });
  }

  onSent(action) {
    if (["undo", "redo"].includes(action.do)) this.chosen = null;
  }

  // Undoing a click marks its keypoint again, even if that has an earlier place to go back to.
  onSaved(action, { step }) {
    if (action.replacing) this.replaced.set(step, action.name);
    if (action.do === "undo") this.chosen ??= this.replaced.get(step) ?? null;
  }

  onRefused(action) {
    if (action.frame === this.player.frame) this.chosen ??= action.chosen ?? null;
  }

  update(object, shape) {
    const names = JSON.stringify([object?.label, object?.keypoints]);
    const place = JSON.stringify([names, object?.ids[0], this.player.frame]);
    if (names !== this.named) this.input.value = object?.keypoints.join(", ") ?? "";
    if (place !== this.place) Object.assign(this, { chosen: null, skipped: [] });
    Object.assign(this, { object, named: names, place });
    this.points = (shape?.keypoints ?? []).filter(({ name }) => this.names.includes(name));
    const status = (point) => (!point ? "" : !point.at ? "hidden" : point.carried ? "carried" : "placed");
    const { marked } = this;
    const rows = this.names.map((name) => [name, name === marked, status(this.points.find((point) => point.name === name))]);
    if (JSON.stringify(rows) === this.listed) return;
    this.listed = JSON.stringify(rows);
    const row = ([name, chosen, text], index) => {
      const properties = { className: "object", role: "option", ariaSelected: chosen, onclick: () => this.pick(index) };
      return element("div", properties, element("span", { className: "name" }, name), element("small", {}, text));
    };
    this.list.replaceChildren(...rows.map(row));
    this.list.children[this.names.indexOf(marked)]?.scrollIntoView({ block: "nearest" });
  }

  // A carried keypoint is hollow. Only the chosen object's are named, and only while the tool is in use.
  draw(context, shape, names, chosen) {
    const pixel = 1 / this.player.scale;
    for (const { name, at, carried } of (shape.keypoints ?? []).filter((point) => point.at && names.includes(point.name))) {
      Object.assign(context, { fillStyle: shape.colour, strokeStyle: "#fff", lineWidth: 1.5 * pixel });
      context.beginPath();
      context.arc(...at, 4 * pixel, 0, 2 * Math.PI);
      if (!carried) context.fill();
      context.stroke();
      if (!chosen || this.node.hidden) continue;
      Object.assign(context, { fillStyle: "#1c2b33", lineWidth: 3 * pixel });
      context.strokeText(name, at[0], at[1] + 16 * pixel);
      context.fillText(name, at[0], at[1] + 16 * pixel);
    }
  }
}
