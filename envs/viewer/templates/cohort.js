// A match beside the rest of its cohort. `ranking` has a row for each finished match, best first.

const stepAddress = (turn, seat, view) => `#${new URLSearchParams({ turn, seat, ...(view && { view }) })}`;

// The ranking by the chosen seat's score, or else by that of the policy's first.
function rankingFor({ rankings }, seat) {
  const name = Object.hasOwn(rankings, seat.name) ? seat.name : Object.keys(rankings)[0];
  return name === undefined ? null : { seat: name, rows: rankings[name] };
}

// A cohort's matches differ only at the end of their names, so the words that all begin with are dropped.
function shortName(row, { rows }) {
  const words = row.match.split("-");
  const shared = words.findIndex((word, i) => rows.some((other) => other.match.split("-")[i] !== word));
  return words.slice(shared).join("-");
}

function matchLink(row, ranking, address) {
  const name = shortName(row, ranking);
  return row.page && !row.own ? html("a", { href: row.page + address, title: row.match }, name) : html("span", { title: row.match }, name);
}

const partingSteps = ({ rows }) => [...new Set(rows.flatMap((row) => row.partings.map(({ step }) => step)))].sort((a, b) => a - b);

function rankingCard(ranking, steps, address) {
  const link = ({ step }) => html("a", { href: stepAddress(steps[step].turn, ranking.seat) }, steps[step].turn);
  const difference = ({ own, partings: [first, inMoves] }) => {
    if (!first) return html("span", { class: "quiet" }, own ? "this match" : "played alike");
    return [link(first), inMoves && [", ", html("span", { class: "unbroken" }, "moves ", link(inMoves))]];
  };
  const row = (each) =>
    html(
      "tr",
      { class: each.own ? "own" : "" },
      html("td", {}, matchLink(each, ranking, address)),
      [each.rank, fixed(each.score), signed(each.advantage)].map((value) => figure(value)),
      html("td", {}, difference(each)),
    );
  const numbers = ["rank", "score", "advantage"].map((heading) => figure(heading, "th"));
  const headings = html("tr", {}, html("th", {}, "match"), numbers, html("th", {}, "first differs"));
  return card("cohort", ["Cohort", tag(`by the score of ${ranking.seat}`)], html("table", {}, headings, ranking.rows.map(row)));
}

// One match's action, with a mark on each line that one of those it is `against` lacks.
function choiceBox(heading, advantage, choice, against, kind) {
  const line = (text) => html("li", {}, against.every((other) => other?.lines.includes(text)) ? text : html("mark", {}, text));
  const sign = advantage > 0 ? "good" : advantage < 0 ? "bad" : "";
  return html(
    "div",
    { class: `choice ${kind}` },
    html("b", {}, heading),
    advantage !== undefined && tag(signed(advantage), sign),
    choice?.lines.length ? html("ul", {}, choice.lines.map(line)) : quiet(choice ? "nothing" : "not asked"),
    choice?.faults > 0 && html("p", { class: "failed" }, `${choice.faults} invalid`),
    choice?.rejected.map((text) => html("p", { class: "rejected" }, html("code", {}, text))),
  );
}

// Side by side, the actions of this match and of those that first differ from it in a step.
function partingCards(cohort, ranking, step) {
  const parted = ranking.rows.flatMap((row) =>
    row.partings.flatMap((parting, i) => (parting.step === step ? { ...row, parting, isAfterTalk: i > 0 } : [])),
  );
  // Where several seats differ, that of the ranking is the one to see.
  const seatOf = ({ parting }) => (parting.seats.includes(ranking.seat) ? ranking.seat : parting.seats[0]);
  return [...new Set(parted.map(seatOf))].map((seat) => {
    const rows = parted.filter((row) => seatOf(row) === seat);
    const { turn, choices } = cohort.own[step];
    const theirs = rows.map((row) => row.parting.choices[seat]);
    const isWordy = [choices[seat], ...theirs].some((choice) => choice?.lines.some((line) => line.length > 40));
    const boxes = html(
      "div",
      { class: isWordy ? "choices wordy" : "choices" },
      choiceBox("this match", ranking.rows.find((row) => row.own)?.advantage, choices[seat], theirs, "own"),
      rows.map((row, i) =>
        choiceBox(matchLink(row, ranking, stepAddress(row.parting.turn, seat)), row.advantage, theirs[i], [choices[seat]], ""),
      ),
    );
    const title = rows.some((row) => row.isAfterTalk) ? "Where their moves first differ" : "Where they first differ";
    const parting = card(null, [title, tag(turn), tag(seat)], boxes);
    parting.classList.add("parting");
    return parting;
  });
}
