// How the match ended: who won, every seat by its score, and one seat's score part by part.

function endingCard({ headline, notes }, seats, chosen) {
  const scored = seats.filter((seat) => seat.outcome).sort((a, b) => b.outcome.score - a.outcome.score);
  const row = (seat) =>
    html(
      "tr",
      { class: seat === chosen ? "own" : "" },
      html("td", { class: "unbroken" }, 1 + scored.findIndex((other) => other.outcome.score === seat.outcome.score)),
      html("td", { class: "unbroken" }, html("i", { class: "swatch", ...tinted(seat) }), seat.name, seat.outcome.won && tag("won", "good")),
      html("td", {}, seat.player),
      figure(fixed(seat.outcome.score)),
    );
  return card("ending", "The ending", html("h3", {}, headline), notes.map((note) => quiet(note)), html("table", {}, scored.map(row)));
}

function scoreCard({ name, outcome }) {
  if (!outcome) return null;
  const row = (part, value, kind = "") => html("tr", { class: kind }, html("td", {}, part), figure(brief(value)));
  const parts = Object.entries(outcome.parts).map(([part, value]) => row(part, value));
  const spelled = (value) => (typeof value === "boolean" ? (value ? "yes" : "no") : brief(value));
  const stats = Object.entries(outcome.stats).map(([stat, value]) => `${stat.replaceAll("_", " ")} ${spelled(value)}`);
  return card("score", ["Final score", tag(name)], html("table", {}, parts, row("total", outcome.score, "total")), quiet(stats.join(" · ")));
}
