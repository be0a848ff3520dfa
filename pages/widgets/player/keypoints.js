// The editor's keypoint tool: naming a label's keypoints, and placing them one after another.
import { element } from "./dom.js";

export class KeypointPanel {
  constructor(editor) {
    Object.assign(this, { editor, player: editor.player, object: null, points: [], current: 0 });
    this.input = element("input", { placeholder: "Names, such as head, tail", ariaLabel: "Keypoint names" });
    const onsubmit = (event) => {
      event.preventDefault();
      editor.edit({ do: "define", names: this.input.value.split(",").map((name) => name.trim()).filter(Boolean) });
      this.player.root.getRootNode().activeElement?.blur();
    };
    this.list = element("div", { className: "objects keypoints", role: "listbox", ariaLabel: "Keypoints" });
    this.player.key("J", "Next keypoint", () => this.pick(this.current + 1));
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

  pick(index) {
    this.current = index % (this.names.length || 1);
    this.player.draw();
  }

  // Place, hide or take away the current keypoint. The first two go on to the next.
  act(action) {
    this.editor.edit({ ...action, name: this.names[this.current] ?? "" });
    if (action.do !== "unplace") this.pick(this.current + 1);
  }

  // Dragging from one of the object's keypoints moves that one, whichever is current.
  gesture({ points, right }) {
    if (right) return this.act({ do: "hide" });
    const apart = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]) * this.player.scale;
    const near = this.points.filter(({ at }) => at && apart(at, points[0]) < 8).sort((a, b) => apart(a.at, points[0]) - apart(b.at, points[0]));
    if (near.length && apart(points[0], points.at(-1)) > 3) this.current = this.names.indexOf(near[0].name);
    this.act({ do: "place", point: points.at(-1) });
  }

  update(object, shape) {
    const names = JSON.stringify([object?.label, object?.keypoints]);
    const place = JSON.stringify([names, object?.individual, this.player.frame]);
    if (names !== this.named) this.input.value = object?.keypoints.join(", ") ?? "";
    if (place !== this.place) this.current = 0;
    Object.assign(this, { object, named: names, place });
    this.points = (shape?.keypoints ?? []).filter(({ name }) => this.names.includes(name));
    const status = (point) => (!point ? "" : !point.at ? "hidden" : point.carried ? "carried" : "placed");
    const rows = this.names.map((name, index) => [name, index === this.current, status(this.points.find((point) => point.name === name))]);
    if (JSON.stringify(rows) === this.listed) return;
    this.listed = JSON.stringify(rows);
    const row = ([name, chosen, text], index) => {
      const properties = { className: "object", role: "option", ariaSelected: chosen, onclick: () => this.pick(index) };
      return element("div", properties, element("span", { className: "name" }, name), element("small", {}, text));
    };
    this.list.replaceChildren(...rows.map(row));
    this.list.children[this.current]?.scrollIntoView({ block: "nearest" });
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
