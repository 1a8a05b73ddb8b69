// The panel of a game that has no controls of its own: the seat's view as text, its choices, and a box to type in.
function typingBox(ask) {
  const box = html("textarea", { id: "reply", rows: ask.choices.length ? 2 : 5, "aria-label": "Your reply", spellcheck: "false" });
  const meaning = html("p", { id: "meaning", class: "quiet", hidden: "" });
  async function changed() {
    const typed = box.value;
    ask.keep(typed);
    ask.complain("");
    const reading = typed.trim() ? await ask.read(typed) : {};
    if (box.value !== typed) return;
    meaning.hidden = !reading.action || reading.faults > 0;
    meaning.textContent = `This reads as ${reading.action}`;
  }
  function begin(example) {
    box.value = example.reply;
    changed();
  }
  box.value = ask.sent ?? ask.draft ?? "";
  box.addEventListener("input", changed);
  box.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && ask.send(box.value));
  return [
    ask.examples.length > 0 && [
      html("h2", {}, "Begin from an example"),
      html("div", { id: "examples", class: "buttons" }, ask.examples.map((example) => button({}, () => begin(example), example.label))),
    ],
    html("h2", {}, ask.choices.length ? "Or type" : "Your reply"),
    box,
    meaning,
    ask.refusal,
    sendButton("Send", () => ask.send(box.value)),
  ];
}

usePanel((root, ask) => {
  const choices = ask.choices.map(({ label, reply }) => sendButton(label, () => ask.send(reply), {}));
  const answer = html(
    "fieldset",
    { class: "stack" },
    choices.length > 0 && [html("h2", {}, "Choose"), html("div", { id: "choices", class: "buttons" }, choices)],
    typingBox(ask),
  );
  answer.disabled = !ask.isOpen;
  root.className = "text";
  root.replaceChildren(card("", ask.turn, html("pre", { id: "view" }, ask.view)), html("section", { class: "card" }, answer));
});
