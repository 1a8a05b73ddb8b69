// The page's state, which its address keeps, and the controls that change it.

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const data = await unpack(byId("data").textContent);
const { steps, seats, reviews, cohort } = data;
const last = steps.length - 1;
const bestSeat = seats.toSorted((a, b) => b.outcome?.score - a.outcome?.score)[0];
let now = 0;
let chosen = seats.find((seat) => seat.policy) ?? bestSeat;
// "cohort", or "" for the step's own cards.
let view = "";

const address = () => stepAddress(steps[now].turn, chosen.name, view);

function seatTab(seat) {
  // At the end it is the score, since the first chart's last values may point to another winner.
  const charted = data.series[0]?.lines.find((line) => line.seat === seat.name)?.values[now];
  const value = now === last && seat.outcome ? fixed(seat.outcome.score) : typeof charted === "number" && brief(charted);
  return button(
    { role: "tab", "aria-selected": seat === chosen, title: seat.player, ...tinted(seat) },
    () => show(now, seat),
    html("span", {}, seat.name),
    html("b", {}, value, seat.policy && " ★"),
    html("span", { class: "quiet" }, seat.player.split("/").at(-1)),
  );
}

function viewTabs(ranking) {
  const own = ranking.rows.find((row) => row.own);
  const place = own ? `Cohort: ${own.rank} of ${ranking.rows.length}, advantage ${signed(own.advantage)}` : "Cohort";
  const tab = (name, title) => button({ role: "tab", "aria-selected": view === name }, () => show(now, chosen, name), title);
  return [tab("", "This step"), tab("cohort", place)];
}

// Replaces a row of tabs, and keeps the keyboard's focus in it.
function fillTabs(id, tabs) {
  const isFocused = byId(id).contains(document.activeElement);
  fill(id, tabs);
  if (isFocused) byId(id).querySelector('[aria-selected="true"]').focus({ preventScroll: true });
}

function cards(ranking) {
  const partings = (step) => (ranking ? partingCards(cohort, ranking, step) : []);
  if (ranking && view) return [rankingCard(ranking, steps, address()), partingSteps(ranking).map(partings)];
  const ending = now === last && [endingCard(data.ending, seats, chosen), scoreCard(chosen)];
  return [ending, stepCards(data, steps[now], chosen, partings(now))];
}

function drawCharts() {
  const isStacked = getComputedStyle(byId("charts")).flexDirection === "column";
  const width = byId("controls").clientWidth / (isStacked ? 1 : data.series.length);
  fill("charts", data.series.map((series) => chart(series, data, now, chosen, show, width)));
}

function show(index, seat = chosen, wantedView = view) {
  [now, chosen, view] = [Math.min(last, Math.max(0, index)), seat, wantedView];
  const step = steps[now];
  const ranking = rankingFor(cohort, chosen);
  byId("picture").innerHTML = step.markup;
  byId("slider").value = now;
  byId("back").disabled = now === 0;
  byId("forward").disabled = now === last;
  fill("notice");
  fill("caption", step.caption);
  fill("turn", `${step.turn} · ${now + 1}/${steps.length}`);
  fill("marks", timelineMarks(ranking));
  drawCharts();
  fillTabs("seats", seats.map(seatTab));
  fillTabs("views", ranking && viewTabs(ranking));
  fill("decision", cards(ranking));
  remember();
}

function timelineMarks(ranking) {
  const mark = (kind, index, words) => {
    const title = `${steps[index].turn}: ${words}`;
    return button({ class: kind, title, "aria-label": title, style: `left: ${(100 * index) / last}%` }, () => show(index, chosen, ""));
  };
  const betrayals = steps.map((step, index) => {
    const broken = step.promises.filter((promise) => promise.verdict === "broken");
    return broken.length > 0 && mark("betrayal", index, broken.map(({ seat, toward }) => `${seat} broke its word to ${toward}`).join("; "));
  });
  return [betrayals, ranking && partingSteps(ranking).map((index) => mark("parting", index, "another match of the cohort first differs"))];
}

// Browsers limit how often a page may change its address, and a held key would pass the limit.
let remembering;
function remember() {
  clearTimeout(remembering);
  // A link that is followed meanwhile changes the address before the page hears of it, and must not be undone.
  const { hash } = location;
  remembering = setTimeout(() => location.hash === hash && history.replaceState(null, "", address()), 150);
}

function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const index = steps.findIndex((step) => step.turn === wanted.get("turn"));
  const seat = seats.find((each) => each.name === wanted.get("seat"));
  show(index, seat, wanted.get("view") === "cohort" ? "cohort" : "");
  fill(
    "notice",
    wanted.has("turn") && index < 0 && `This match has no step ${wanted.get("turn")}, so this is its first. `,
    wanted.has("seat") && !seat && `It has no seat ${wanted.get("seat")}.`,
  );
}

const nextSeat = (by) => seats.at((seats.indexOf(chosen) + by) % seats.length);
const KEYS = {
  ArrowLeft: () => show(now - 1),
  ArrowRight: () => show(now + 1),
  Home: () => show(0),
  End: () => show(last, chosen, ""),
  ArrowUp: () => show(now, nextSeat(-1)),
  ArrowDown: () => show(now, nextSeat(1)),
};

byId("shared").innerHTML = data.shared;
byId("slider").max = last;
byId("slider").addEventListener("input", (event) => show(Number(event.target.value)));
byId("back").addEventListener("click", KEYS.ArrowLeft);
byId("forward").addEventListener("click", KEYS.ArrowRight);
byId("result")?.addEventListener("click", () => {
  KEYS.End();
  byId("ending").scrollIntoView({ block: "nearest" });
});
addEventListener("resize", drawCharts);
addEventListener("hashchange", followAddress);
addEventListener("keydown", (event) => {
  if (!KEYS[event.key] || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
followAddress();
