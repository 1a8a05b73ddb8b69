// The board: the server's picture, and over it a layer of provinces that take clicks.
const ZOOMED_WIDTH = 2.1;
const UNIT_REACH = 15;
const titled = (power) => power[0] + power.slice(1).toLowerCase();
const powerName = (power) => html("b", { class: `power ${power}` }, power === "ALL" ? "Everyone" : titled(power));

class Board {
  constructor(panel) {
    this.picture = html("div", { id: "picture" });
    this.regions = new Map(Object.entries(panel.names).map(([province, name]) =>
      [province, svg("use", { href: `#${province}`, "data-province": province }, svg("title", {}, `${name} (${province})`))]));
    this.spots = svg("g", {});
    this.layer = svg("svg", { id: "provinces", viewBox: `0 0 ${panel.size.join(" ")}` }, [...this.regions.values()], this.spots);
    this.layer.addEventListener("click", (event) => this.clicked(event.target.dataset.province));
    this.sheet = html("div", { id: "sheet" }, this.picture, this.layer);
    this.window = html("div", { id: "window", style: `--shape: ${panel.size[0] / panel.size[1]}` }, this.sheet);
    this.lookBack = button({ id: "look-back" }, () => this.showLastMoves(!this.isLookingBack), "Last moves");
    this.zoom = button({ id: "zoom" }, () => this.setZoom(!this.isZoomed), "Zoom");
    this.title = html("b", { id: "phase" });
    this.element = html("section", { id: "map" },
      html("div", { class: "buttons" }, this.title, this.lookBack, this.zoom), this.window, document.querySelector("#shared .key"));
  }

  show(panel) {
    this.panel = panel;
    this.onClick = () => {};
    this.lookBack.disabled = !panel.last_moves;
    this.draw(panel.board);
    this.offer([], []);
    this.showLastMoves(false);
  }

  // The markup is the game's own drawing, which holds no player's text.
  draw(markup) {
    this.current = markup;
    if (!this.isLookingBack) this.picture.innerHTML = markup;
  }

  showLastMoves(isOn) {
    this.isLookingBack = isOn;
    this.picture.innerHTML = isOn ? this.panel.last_moves : this.current;
    this.lookBack.setAttribute("aria-pressed", isOn);
    this.layer.classList.toggle("resting", isOn);
    this.title.textContent = isOn ? "The last moves" : this.panel.title;
  }

  clicked(province) {
    if (this.isLookingBack) this.showLastMoves(false);
    else this.onClick(province);
  }

  // Lights up the provinces that may be clicked next, and those that have been.
  offer(offered, picked) {
    for (const [province, region] of this.regions) {
      region.setAttribute("class", offered.includes(province) ? "offered" : picked.includes(province) ? "picked" : "");
    }
    // A unit is wider than a small province, so it takes clicks too.
    this.spots.replaceChildren(...[...new Set([...picked, ...offered])].map((province) => {
      const [cx, cy] = this.panel.stands[province];
      const kind = offered.includes(province) ? "offered" : "picked";
      return svg("circle", { cx, cy, r: UNIT_REACH, class: kind, "data-province": province }, svg("title", {}, this.panel.names[province]));
    }));
  }

  setZoom(isOn) {
    this.isZoomed = isOn;
    this.zoom.setAttribute("aria-pressed", isOn);
    this.window.classList.toggle("zoomed", isOn);
    this.sheet.style.width = isOn ? `${100 * ZOOMED_WIDTH}%` : "";
    this.centerOn(this.panel.homeland);
  }

  centerOn(provinces) {
    const scale = this.sheet.clientWidth / this.panel.size[0];
    const middle = (axis) => (scale * provinces.reduce((sum, each) => sum + this.panel.stands[each][axis], 0)) / provinces.length;
    this.window.scrollTo(middle(0) - this.window.clientWidth / 2, middle(1) - this.window.clientHeight / 2);
  }
}
