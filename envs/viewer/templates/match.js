async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const data = await unpack(byId("data").textContent);
const { steps, seats, reviews } = data;
const last = steps.length - 1;
let now = 0;
let chosen = seats.find((seat) => seat.policy) ?? seats[0];

function seatTab(seat) {
  const value = data.series[0]?.lines.find((line) => line.seat === seat.name)?.values[now];
  const tab = html(
    "button",
    { role: "tab", "aria-selected": seat === chosen, title: seat.player, ...tinted(seat) },
    html("span", {}, seat.name),
    html("b", {}, typeof value === "number" && brief(value), seat.policy && html("span", { title: "the policy" }, " ★")),
  );
  tab.addEventListener("click", () => show(now, seat));
  return tab;
}

function show(index, seat = chosen) {
  now = Math.min(last, Math.max(0, index));
  chosen = seat;
  const step = steps[now];
  byId("picture").innerHTML = step.markup;
  byId("slider").value = now;
  byId("back").disabled = now === 0;
  byId("forward").disabled = now === last;
  fill("caption", step.caption);
  fill("turn", `${step.turn} · ${now + 1}/${steps.length}`);
  fill("charts", data.series.map((series) => chart(series, data, now, chosen, show)));
  const tabbing = byId("seats").contains(document.activeElement);
  fill("seats", seats.map(seatTab));
  if (tabbing) byId("seats").children[seats.indexOf(chosen)].focus();
  fill("standing", scoreCard(chosen), cohortCard(chosen), worstCard(reviews, chosen));
  fill("decision", decisionCards(step, seats, chosen, reviews));
  for (const link of document.querySelectorAll("#cohort a")) link.hash = address();
  remember();
}

const address = () => `#${new URLSearchParams({ turn: steps[now].turn, seat: chosen.name })}`;

// Browsers limit how often a page may change its address, and a held key would pass the limit.
let remembering;
function remember() {
  clearTimeout(remembering);
  remembering = setTimeout(() => history.replaceState(null, "", address()), 150);
}

function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const index = steps.findIndex((step) => step.turn === wanted.get("turn"));
  show(index, seats.find((seat) => seat.name === wanted.get("seat")));
}

const nextSeat = (by) => seats.at((seats.indexOf(chosen) + by) % seats.length);
const KEYS = {
  ArrowLeft: () => show(now - 1),
  ArrowRight: () => show(now + 1),
  Home: () => show(0),
  End: () => show(last),
  ArrowUp: () => show(now, nextSeat(-1)),
  ArrowDown: () => show(now, nextSeat(1)),
};

byId("shared").innerHTML = data.shared;
fill("betrayals", betrayalMarks(steps, show));
byId("slider").max = last;
byId("slider").addEventListener("input", (event) => show(Number(event.target.value)));
byId("back").addEventListener("click", KEYS.ArrowLeft);
byId("forward").addEventListener("click", KEYS.ArrowRight);
addEventListener("hashchange", followAddress);
addEventListener("keydown", (event) => {
  if (!KEYS[event.key] || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
followAddress();
