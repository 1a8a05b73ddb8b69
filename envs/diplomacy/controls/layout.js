// The whole panel: the board, what the power is asked for, and beside them the centres, the results and the press.
const PHONE_WIDTH = 600;
const acting = html("div", { id: "acting", class: "stack" });
const news = html("div", { id: "news", class: "stack" });
let board = null;
let pane = null;

function centersCard({ centers, last_year }) {
  const counts = Object.entries(centers).map(([power, count]) => html("span", {}, powerName(power), ` ${count}`));
  return card("centers", `Centres · final year ${last_year}`, html("div", {}, counts));
}

function resultsCard({ results, power }) {
  const written = (order) => html("span", order.endsWith(")") ? { class: "went-wrong" } : {}, order);
  const ownFirst = ([one], [other]) => (other === power) - (one === power);
  const phases = results.toReversed().map(({ title, orders }) => [
    html("h3", {}, title),
    ...Object.entries(orders).sort(ownFirst).map(([owner, own]) =>
      html("p", {}, powerName(owner), own.flatMap((order, index) => [index ? ", " : " ", written(order)]))),
  ]);
  return card("results", "Results", phases.length ? phases : quiet("Nothing has moved."));
}

usePanel((root, ask) => {
  const { panel } = ask;
  const isFirst = !board;
  board ??= new Board(panel);
  board.show(panel);
  if (isFirst) {
    root.className = "diplomacy";
    root.replaceChildren(board.element, acting, news);
    board.setZoom(innerWidth < PHONE_WIDTH);
  }
  pane = panel.orders ? new OrdersPane(ask, board) : new PressPane(ask);
  acting.replaceChildren(...present([pane.element, panel.press && pressLog(panel.press)]));
  news.replaceChildren(centersCard(panel), resultsCard(panel));
  byId("letters")?.scrollTo(0, byId("letters").scrollHeight);
});

addEventListener("keydown", (event) => event.key === "Escape" && pane?.pick?.(null));
