// The orders of one phase, as they are put together. Every order here has come from the server as a legal one.
const byProvince = (orders) => Object.fromEntries(orders.map((order) => [order.slice(2, 5), order]));
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const IF_LEFT = {
  M: (number) => `${counted(number, "unit")} without an order will hold.`,
  R: (number) => `${counted(number, "unit")} without a retreat will disband.`,
  build: (number) => `You will give up ${counted(number, "build")}.`,
};

class OrdersPane {
  constructor(ask, board) {
    Object.assign(this, { ask, board, ...ask.panel.orders, names: ask.panel.names });
    this.given = ask.preview ? this.ordersIn(ask.preview) : (ask.draft?.given ?? {});
    this.picked = [];
    this.next = html("div", { id: "next", class: "stack" });
    this.list = html("ul", { id: "given" });
    this.typed = html("input", { id: "typed", placeholder: "Or type: A PAR - BUR", "aria-label": "Type orders", autocomplete: "off", spellcheck: "false" });
    this.typed.value = ask.draft?.typed ?? "";
    this.typed.addEventListener("input", () => this.keep());
    this.typed.addEventListener("keydown", (event) => event.key === "Enter" && this.addTyped());
    const fields = html("fieldset", { class: "stack" }, this.next, this.list,
      html("div", { class: "line" }, this.typed, button({}, () => this.addTyped(), "Add")),
      ask.refusal, sendButton("Send orders", () => this.send()));
    fields.disabled = !ask.isOpen;
    this.element = card("orders", "Your orders", fields);
    board.onClick = (province) => ask.isOpen && this.pick(province);
    this.show();
    this.drawOrders();
  }

  ordersIn(preview) {
    return byProvince((preview?.orders ?? []).filter((order) => order !== this.waive));
  }

  get missing() {
    return this.owed - Object.keys(this.given).length;
  }

  // The orders that the clicks so far may still lead to. When winter's are all given, only those can be changed.
  reachable(picked = this.picked) {
    return Object.entries(this.clicks).filter(([, clicks]) =>
      (this.missing > 0 || clicks[0] in this.given) && picked.every((click, index) => clicks[index] === click));
  }

  offered(picked = this.picked) {
    return [...new Set(this.reachable(picked).map(([, clicks]) => clicks[picked.length]))];
  }

  // A click that leads nowhere begins afresh, with the unit that it hit if there is one.
  pick(click) {
    if (this.offered().includes(click)) this.picked.push(click);
    else this.picked = click !== this.picked[0] && this.offered([]).includes(click) ? [click] : [];
    const [done] = this.reachable().find(([, clicks]) => clicks.length === this.picked.length) ?? [];
    if (done) this.change({ ...this.given, ...byProvince([done]) });
    else this.show();
  }

  select(province) {
    this.picked = [];
    this.pick(province);
    this.board.centerOn([province]);
  }

  change(given) {
    Object.assign(this, { given, picked: [] });
    this.ask.complain("");
    this.keep();
    this.show();
    this.drawOrders();
  }

  keep() {
    this.ask.keep({ given: this.given, typed: this.typed.value });
  }

  async drawOrders() {
    const { given, ask, board } = this;
    const { preview } = ask.preview ? ask : await ask.read(this.reply(Object.values(given)));
    if (preview && given === this.given && board.panel === ask.panel) board.draw(preview.board);
  }

  reply(orders) {
    return ["<orders>", ...orders, "</orders>"].join("\n");
  }

  async addTyped() {
    const text = this.typed.value.trim();
    if (!text) return true;
    const { error, rejected, preview } = await this.ask.read(this.reply([text]));
    const given = { ...this.given, ...this.ordersIn(preview) };
    const problem = error
      || rejected.map((each) => `${each.text}: ${each.reason}.`).join(" ")
      || (!preview.orders.length && `${text}: that is not an order.`)
      || (Object.keys(given).length > this.owed && `You have only ${counted(this.owed, this.kind)}. Take one back first.`);
    if (problem) {
      this.ask.complain(problem);
      return false;
    }
    this.typed.value = "";
    this.change(given);
    return true;
  }

  // Defaults are spelled out, so that leaving a unit alone is no fault in the record.
  async send() {
    if (!(await this.addTyped())) return;
    const waived = this.kind === "build" ? Array(this.missing).fill(this.waive) : [];
    const go = () => this.ask.send(this.reply([...Object.values({ ...this.defaults, ...this.given }), ...waived]));
    if (!this.missing) go();
    else if (this.kind === "disband") this.ask.complain(`Choose ${counted(this.missing, "more unit")} to disband.`);
    else this.ask.complain(IF_LEFT[this.kind](this.missing), sendButton("Send anyway", go, {}));
  }

  show() {
    const offered = this.ask.isOpen ? this.offered() : [];
    const isPlace = (click) => click in this.names;
    const choice = (click) => button(
      { "data-click": click, class: isPlace(click) ? "place" : "verb", title: this.names[click] ?? "" },
      () => (this.picked.length ? this.pick(click) : this.select(click)),
      this.labelOf(click),
    );
    const waiting = (click) => this.picked.length > 0 || !(click in this.given);
    this.board.offer(offered.filter(isPlace).filter(waiting), this.picked.filter(isPlace));
    this.next.replaceChildren(html("p", { id: "hint" }, this.hint()), html("div", { class: "buttons" },
      offered.filter((click) => !isPlace(click)).map(choice),
      offered.filter(isPlace).filter(waiting).sort().map(choice),
      this.picked.length > 0 && button({ id: "cancel" }, () => this.pick(null), "Cancel")));
    this.list.replaceChildren(...Object.entries({ ...this.defaults, ...this.given }).map((entry) => this.row(...entry)));
  }

  labelOf(click) {
    return this.picked[1] === "Support" && click === this.picked[2] ? `Hold ${click}` : click;
  }

  row(province, order) {
    const { [province]: isGiven, ...others } = this.given;
    const label = isGiven ? order : `${order.slice(0, -2)}: no order yet`;
    return html("li", isGiven ? { "data-order": order } : { class: "quiet" },
      button({ class: "written" }, () => this.select(province), label),
      isGiven && button({ class: "remove", "aria-label": `Take back ${order}` }, () => this.change(others), "×"));
  }

  hint() {
    const [unit, verb, target] = this.picked.map((click) => this.names[click] ?? click);
    if (!this.ask.isOpen) return this.ask.sent ? "Your orders are sent." : "Orders are given in the tab that plays.";
    if (!unit && !this.missing) return "That is all. Send your orders, or click to change one.";
    if (!unit) {
      return {
        M: "Click one of your units.",
        R: "Click a dislodged unit.",
        build: `You have ${counted(this.missing, "build")}. Click a home centre.`,
        disband: `You must disband ${counted(this.missing, "unit")}. Click one.`,
      }[this.kind];
    }
    if (!verb) return { M: `${unit}: click where it moves, or choose.`, R: `${unit}: click where it retreats, or disband it.` }[this.kind] ?? `${unit}:`;
    if (this.picked[1] in this.names) return `${unit} to ${verb}: which way?`;
    if (!target) return `${unit}: click the unit to ${verb.toLowerCase()}.`;
    const mayHold = this.offered().includes(this.picked[2]);
    return `${unit} ${verb.toLowerCase()}s ${target}: click where that unit goes${mayHold ? ", or click it again if it holds" : ""}.`;
  }
}
