// The cards of one step: what was said and done in it, and what came of that.

function pressCard(press, seats, chosen) {
  const message = ({ sender, recipient, text, terms }) => {
    const attributes = { class: "message", ...tinted(seats.find((seat) => seat.name === sender)) };
    return html("div", attributes, html("b", {}, `${sender} → ${recipient}`), text, terms && html("code", {}, ` ${terms}`));
  };
  const isSeen = ({ sender, recipient }) => recipient === "ALL" || [sender, recipient].includes(chosen.name);
  const [seen, unseen] = [press.filter(isSeen), press.filter((sent) => !isSeen(sent))];
  const title = `${unseen.length} that ${chosen.name} cannot see`;
  return card(
    "press",
    "Messages",
    press.length === 0 && "Nobody wrote in this round.",
    seen.map(message),
    unseen.length > 0 && folding(title, html("div", {}, unseen.map(message)), seen.length === 0, "unseen"),
  );
}

function dealsCard({ deals, promises }) {
  const line = (who, label, terms, more) => html("div", {}, html("b", {}, who), " ", label, " ", html("code", {}, terms), more);
  const made = ({ sender, recipient, kind, terms }) =>
    kind === "promise" ? line(`${sender} → ${recipient}`, tag("promised"), terms) : line(`${sender} and ${recipient}`, tag("agreed"), terms);
  const judged = ({ seat, toward, verdict, terms, orders, gain, loss }) => {
    const price = verdict === "broken" && gain && ` (${signed(Number(gain))} for it, ${signed(-loss)} for ${toward})`;
    return line(`${seat} → ${toward}`, tag(verdict, verdict === "kept" ? "good" : "bad"), terms, [orders && ` by ${orders}`, price]);
  };
  const failuresFirst = promises.toSorted((a, b) => (a.verdict === "kept") - (b.verdict === "kept"));
  return deals.length + promises.length > 0 && card("deals", "Deals", deals.map(made), failuresFirst.map(judged));
}

function actionCard(seat, move, deeds) {
  const deed = ({ text, remark, failed }) =>
    html("li", { class: failed ? "failed" : "" }, text, " ", html("span", { class: "remark" }, remark));
  const rejection = ({ text, reason }) =>
    html("p", { class: "rejected" }, tag("rejected", "bad"), " ", html("code", {}, text), " ", reason);
  const heading = [seat.name, seat.player && tag(seat.player), move?.faults > 0 && tag(`${move.faults} of ${move.parts} invalid`, "bad")];
  return card(
    "action",
    heading,
    deeds.length > 0 ? html("ul", { class: "deeds" }, deeds.map(deed)) : move && html("pre", {}, move.action),
    !move && deeds.length === 0 && html("span", { class: "quiet" }, "No action in this step."),
    move?.rejected.map(rejection),
  );
}

function worstCard(reviews, seat) {
  const worst = reviews.filter((review) => review.worst && review.seat === seat.name).sort((a, b) => b.loss - a.loss);
  const row = ({ turn, loss }) => {
    const link = html("a", { href: stepAddress(turn, seat.name) }, turn);
    return html("tr", {}, html("td", {}, link), figure(signed(-loss)));
  };
  return worst.length > 0 && card("worst", "Worst decisions", html("table", {}, worst.map(row)));
}

function reviewCard(review) {
  if (!review) return null;
  if (review.loss <= 0) return card("review", ["The expert", tag("found nothing better", "good")]);
  const loss = tag(`${fixed(review.loss)} better`, review.worst ? "bad" : "");
  return card("review", ["The expert", loss, review.worst && tag("a worst decision", "bad")], html("pre", {}, review.better));
}

const eventsCard = ({ events }) =>
  events.length > 0 && card("events", "What happened", html("ul", {}, events.map((event) => html("li", {}, event))));

// `partings` are the cards that set this step beside the cohort's.
function stepCards({ steps, seats, reviews }, step, chosen, partings) {
  const of = (seat, items) => items.filter((item) => item.seat === seat.name);
  const calls = of(chosen, step.calls);
  // Where the seats take turns, the one that moved is shown in place of one that waited.
  const mover = step.moves.length === 1 && of(chosen, step.deeds).length === 0 && seats.find((seat) => seat.name === step.moves[0].seat);
  const actor = mover || chosen;
  const [move, deeds] = [of(actor, step.moves)[0], of(actor, step.deeds)];
  // The messages show all of a round of press but its faults.
  const hasAction = step.press ? move?.faults > 0 || move?.rejected.length > 0 : step !== steps.at(-1);
  const theirReply = (call) => replyCard(call, [`Reply of ${call.seat}`, tag(seats.find((seat) => seat.name === call.seat).player)]);
  return [
    step.press && pressCard(step.press, seats, chosen),
    dealsCard(step),
    hasAction && actionCard(actor, move, deeds),
    eventsCard(step),
    reviewCard(of(chosen, reviews).find((review) => review.turn === step.turn)),
    // A bot or a person has no reply, so those of the models that it faced stand here.
    calls.length > 0 ? calls.map((call) => replyCard(call)) : step.calls.map(theirReply),
    partings,
    worstCard(reviews, chosen),
    calls.map((call) => promptCard(call, steps)),
  ];
}
