// Hosts as tiles whose bars fill up. It is a canvas, since 10,000 tiles are too many for elements.

import { h } from "./dom.js";
import { amount, counted, RESOURCES, toneOf, words } from "./format.js";

/**
 * @typedef {object} Host
 * @property {string} name
 * @property {string} href
 * @property {string} state
 * @property {string} zone
 * @property {string} type With its capacity provider.
 * @property {number} tasks
 * @property {number[]} used In the order of RESOURCES,
 * @property {number[]} size and so is this.
 */

/** By the most hosts that each is for. */
const TILES = [
  { most: 150, width: 72, height: 40, gap: 8, label: 18, pad: 3 },
  { most: 1500, width: 24, height: 22, gap: 3, label: 0, pad: 2 },
  { most: 20_000, width: 12, height: 11, gap: 2, label: 0, pad: 0 },
];
const SMALLEST = { most: Infinity, width: 6, height: 6, gap: 1, label: 0, pad: 0 };
const DARK = matchMedia("(prefers-color-scheme: dark)");

class HostMap extends HTMLElement {
  /** @type {Host[]} */
  hosts = [];
  tile = SMALLEST;
  /** The key of the one resource to show, or empty for all. */
  resource = "";

  #canvas = document.createElement("canvas");
  #cursor = h("div.cursor", { hidden: "" }, h("div.tip", { role: "status" }));
  #columns = 1;
  #selected = -1;
  #redraw = () => this.#draw();
  #width = 0;
  #resizes = new ResizeObserver(() => {
    if (this.clientWidth !== this.#width) requestAnimationFrame(this.#redraw);
  });

  constructor() {
    super();
    this.addEventListener("pointermove", (event) => this.#select(this.#indexAt(event)));
    this.addEventListener("pointerleave", () => this.#select(-1));
    this.addEventListener("focus", () => this.#select(Math.max(this.#selected, 0)));
    this.addEventListener("blur", () => this.#select(-1));
    this.addEventListener("click", (event) => this.#open(this.#indexAt(event)));
    this.addEventListener("keydown", (event) => this.#onKey(event));
  }

  connectedCallback() {
    this.append(this.#canvas, this.#cursor);
    this.#resizes.observe(this);
    DARK.addEventListener("change", this.#redraw);
    this.#draw();
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    DARK.removeEventListener("change", this.#redraw);
  }

  /** @param {HostMap} fresh */
  update({ hosts, tile, resource, ariaLabel }) {
    const same =
      hosts.length === this.hosts.length && hosts.every((host, at) => host === this.hosts[at]);
    if (same && tile === this.tile && resource === this.resource) return;
    Object.assign(this, { hosts, tile, resource, ariaLabel });
    this.#draw();
  }

  get #step() {
    const { width, height, gap, label } = this.tile;
    return { x: width + gap, y: height + label + gap };
  }

  /** @param {number} index */
  #cornerOf(index) {
    const { x, y } = this.#step;
    return { x: (index % this.#columns) * x, y: Math.floor(index / this.#columns) * y };
  }

  /** @param {MouseEvent} event */
  #indexAt({ clientX, clientY }) {
    const { left, top } = this.getBoundingClientRect();
    const column = Math.floor((clientX - left) / this.#step.x);
    const row = Math.floor((clientY - top) / this.#step.y);
    return column < this.#columns ? row * this.#columns + column : -1;
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.key === "Enter") return this.#open(this.#selected);
    const [row, all] = [this.#columns, this.hosts.length];
    /** @type {Record<string, number>} */
    const moves = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -row,
      ArrowDown: row,
      Home: -all,
      End: all,
    };
    const move = moves[event.key];
    if (move === undefined || event.altKey) return;
    event.preventDefault();
    this.#select(Math.min(Math.max(this.#selected + move, 0), all - 1));
    this.#cursor.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} index */
  #open(index) {
    const host = this.hosts[index];
    if (host) location.hash = host.href;
  }

  /** @param {number} index */
  #select(index) {
    this.#selected = index;
    const host = this.hosts[index];
    this.#cursor.toggleAttribute("hidden", !host);
    if (!host) return;
    const { x, y } = this.#cornerOf(index);
    const { width, height } = this.tile;
    this.#cursor.style.cssText = `left:${x}px;top:${y}px;width:${width}px;height:${height}px`;
    this.#cursor.classList.toggle(
      "leftward",
      this.getBoundingClientRect().left + x > innerWidth / 2,
    );
    const amounts = RESOURCES.map((resource, at) => {
      const size = host.size[at] ?? 0;
      return size > 0 && amount(resource, host.used[at] ?? 0, size);
    });
    const state = `${words(host.state)}, ${counted(host.tasks, "task")}`;
    const text = [host.name, host.type, state, ...amounts].filter(Boolean).join("\n");
    const tip = this.#cursor.firstElementChild;
    // A screen reader would say it again at each update.
    if (tip && tip.textContent !== text) tip.textContent = text;
  }

  #draw() {
    const context = this.#canvas.getContext("2d");
    if (!context || !this.isConnected) return;
    const width = this.clientWidth;
    this.#width = width;
    this.#columns = Math.max(Math.floor((width + this.tile.gap) / this.#step.x), 1);
    const height = Math.ceil(this.hosts.length / this.#columns) * this.#step.y;
    this.#canvas.width = width * devicePixelRatio;
    this.#canvas.height = height * devicePixelRatio;
    this.#canvas.style.height = `${height}px`;
    context.scale(devicePixelRatio, devicePixelRatio);

    const style = getComputedStyle(this);
    context.font = `11px ${style.fontFamily}`;
    // Changing colour costs more than a rectangle does, so each colour is used once.
    const order = ["bad", "warn", "busy", "quiet", "track", ...RESOURCES.map(({ key }) => key)];
    /** @type {Map<string, [number, number, number, number][]>} */
    const layers = new Map(order.map((colour) => [colour, []]));
    for (const [index, host] of this.hosts.entries()) {
      const { x, y } = this.#cornerOf(index);
      this.#layOut(host, x, y, (colour, ...box) => layers.get(colour)?.push(box));
      if (this.tile.label === 0) continue;
      const colour = host.state === "ACTIVE" ? "muted" : toneOf(host.state);
      context.fillStyle = style.getPropertyValue(`--${colour}`);
      const name = host.name.length > 11 ? `…${host.name.slice(-8)}` : host.name;
      context.fillText(name, x, y + this.tile.height + 13, this.tile.width);
    }
    for (const [colour, boxes] of layers) {
      context.fillStyle = style.getPropertyValue(`--${colour}`);
      for (const box of boxes) context.fillRect(...box);
    }
    this.#select(this.#selected);
  }

  /**
   * @param {Host} host
   * @param {number} x
   * @param {number} y
   * @param {(colour: string, ...box: [number, number, number, number]) => void} paint
   */
  #layOut(host, x, y, paint) {
    const { width, height, pad } = this.tile;
    const inset = host.state === "ACTIVE" ? 0 : pad;
    if (host.state !== "ACTIVE") {
      paint(toneOf(host.state), x, y, width, height);
      if (pad === 0) return;
    }
    const [left, top, across, up] = [x + inset, y + inset, width - 2 * inset, height - 2 * inset];
    paint("track", left, top, across, up);
    const shown = [...RESOURCES.entries()].filter(
      ([at, { key }]) => host.size[at] && (!this.resource || key === this.resource),
    );
    for (const [place, [at, { key }]] of shown.entries()) {
      const filled = Math.ceil(up * Math.min((host.used[at] ?? 0) / (host.size[at] ?? 1), 1));
      const [from = 0, until = 0] = [place, place + 1].map((n) =>
        Math.round((n * across) / shown.length),
      );
      paint(key, left + from, top + up - filled, until - from, filled);
    }
  }
}

customElements.define("host-map", HostMap);

/** A map for each zone. @param {Host[]} hosts In the order of zones. @param {string} resource */
export function hostMaps(hosts, resource) {
  const tile = TILES.find(({ most }) => hosts.length <= most) ?? SMALLEST;
  /** @type {Map<string, Host[]>} */
  const zones = new Map();
  for (const host of hosts) zones.get(host.zone)?.push(host) ?? zones.set(host.zone, [host]);
  const maps = [...zones].map(([zone, members]) => {
    const title = `${zone ? `Zone ${zone}` : "No zone"} · ${counted(members.length, "host")}`;
    const ariaLabel = `${title}. The arrow keys choose a host, and Enter opens it.`;
    const map = h("host-map", { tabindex: "0", role: "application", "aria-label": ariaLabel });
    return h("div", {}, h("h3", {}, title), Object.assign(map, { hosts: members, tile, resource }));
  });
  return h("div.zones", {}, maps);
}
