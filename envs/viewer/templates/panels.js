const figure = (text, cell = "td") => html(cell, { class: "number" }, text);

function scoreCard({ outcome }) {
  if (!outcome) return null;
  const row = (name, value, kind = "") => html("tr", { class: kind }, html("td", {}, name), figure(brief(value)));
  const stats = Object.entries(outcome.stats).map(
    ([name, value]) => `${name}: ${typeof value === "boolean" ? (value ? "yes" : "no") : brief(value)}`,
  );
  const parts = Object.entries(outcome.parts).map(([name, value]) => row(name, value));
  const table = html("table", { title: stats.join("\n") }, parts, row("total", outcome.score, "total"));
  return card("score", ["Final score", outcome.won && tag("won", "good")], table);
}

function cohortCard({ cohort }) {
  if (cohort.length < 2) return null;
  const own = cohort.find((match) => match.own);
  // The matches of a cohort differ only at the end of their names.
  const short = (name) => (name.length > 16 ? `…${name.slice(-14)}` : name);
  const name = ({ match, page, own }) =>
    html(page && !own ? "a" : "span", { title: match, ...(page && !own && { href: page }) }, short(match));
  const rows = cohort.map((match) =>
    html(
      "tr",
      { class: match.own ? "own" : "" },
      html("td", {}, name(match)),
      [figure(match.rank), figure(match.score.toFixed(2)), figure(signed(match.advantage))],
    ),
  );
  const headings = html("tr", {}, html("th", {}, "match"), ["rank", "score", "advantage"].map((h) => figure(h, "th")));
  return card("cohort", ["Cohort", own && tag(`${own.rank} of ${cohort.length}`)], html("table", {}, headings, rows));
}

function pressCard(press, seats, chosen) {
  const message = ({ sender, recipient, text, terms }) => {
    const seen = recipient === "ALL" || [sender, recipient].includes(chosen.name);
    const attributes = { class: seen ? "message" : "message elsewhere", ...tinted(seats.find((s) => s.name === sender)) };
    return html("div", attributes, html("b", {}, `${sender} → ${recipient}`), text, terms && html("code", {}, ` ${terms}`));
  };
  return card("press", "Messages", press.length ? press.map(message) : "Nobody wrote in this round.");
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

function betrayalMarks(steps, show) {
  return steps.map((step, index) => {
    const broken = step.promises.filter((promise) => promise.verdict === "broken");
    if (broken.length === 0) return null;
    const title = `${step.turn}: ${broken.map(({ seat, toward }) => `${seat} broke its word to ${toward}`).join("; ")}`;
    const mark = html("button", { title, "aria-label": title, style: `left: ${(100 * index) / (steps.length - 1)}%` });
    mark.addEventListener("click", () => show(index));
    return mark;
  });
}

function actionCard(seat, move, deeds) {
  const deed = ({ text, remark, failed }) =>
    html("li", { class: failed ? "failed" : "" }, text, " ", html("span", { class: "remark" }, remark));
  const rejection = ({ text, reason }) =>
    html("p", { class: "rejected" }, tag("rejected", "bad"), " ", html("code", {}, text), " ", reason);
  const heading = [seat.name, tag(seat.player), move?.faults > 0 && tag(`${move.faults} of ${move.parts} invalid`, "bad")];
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
    const link = html("a", { href: `#${new URLSearchParams({ turn, seat: seat.name })}` }, turn);
    return html("tr", {}, html("td", {}, link), figure(signed(-loss)));
  };
  return worst.length > 0 && card("worst", "Worst decisions", html("table", {}, worst.map(row)));
}

function reviewCard(review) {
  if (!review) return null;
  if (review.loss <= 0) return card("review", ["The expert", tag("found nothing better", "good")]);
  const loss = tag(`${review.loss.toFixed(2)} better`, review.worst ? "bad" : "");
  return card("review", ["The expert", loss, review.worst && tag("a worst decision", "bad")], html("pre", {}, review.better));
}

// What the reader has folded or unfolded stays so from step to step.
const unfolded = new Map();

function folding(title, text, open) {
  const details = html("details", {}, html("summary", {}, title), html("pre", {}, text));
  details.open = unfolded.get(title) ?? open;
  details.firstChild.addEventListener("click", () => unfolded.set(title, !details.open));
  return details;
}

const callLines = ({ tool_calls = [] }) => tool_calls.map((call) => `${call.name}(${JSON.stringify(call.arguments)})`);

function callCards(call) {
  const reply = card(
    null,
    ["Reply", tag(`${call.reply_tokens} tokens`), call.finish === "length" && tag("cut off at the token limit", "bad")],
    call.reasoning && folding("reasoning", call.reasoning, true),
    call.reasoning && html("div", { class: "quiet" }, "answer"),
    html("pre", { class: "reply" }, call.reply),
    call.malformed_tool_call && tag("a malformed tool call", "bad"),
    call.tool_calls && [html("div", { class: "quiet" }, "tool calls"), html("pre", { class: "calls" }, callLines(call).join("\n"))],
  );
  const prompt = card(
    null,
    ["Prompt", tag(`${call.prompt_tokens} tokens`), call.shed > 0 && tag("shortened to fit")],
    call.tools && folding("tools", JSON.stringify(call.tools, null, 1), false),
    call.messages.map((message, i) => {
      const title = [`${i + 1}. ${message.role}`, message.name].filter(Boolean).join(" ");
      return folding(title, [message.content, ...callLines(message)].join("\n"), i === call.messages.length - 1);
    }),
  );
  prompt.classList.add("prompt");
  return [reply, prompt];
}

function decisionCards(step, seats, seat, reviews) {
  const its = (items) => items.filter((item) => item.seat === seat.name);
  return [
    step.press && pressCard(step.press, seats, seat),
    dealsCard(step),
    actionCard(seat, its(step.moves)[0], its(step.deeds)),
    reviewCard(its(reviews).find((review) => review.turn === step.turn)),
    ...its(step.calls).flatMap(callCards),
  ];
}
