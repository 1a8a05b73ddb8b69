// The press: what has been said and agreed, and in a round of press the messages that are being written.
const TERMS = [
  { act: "OFFER", label: "Peace between us", words: "PEACE" },
  { act: "OFFER", label: "We both stay out of", words: "WE AVOID", subject: "province" },
  { act: "OFFER", label: "You stay out of", words: "YOU AVOID", subject: "province" },
  { act: "OFFER", label: "I stay out of", words: "I AVOID", subject: "province" },
  { act: "OFFER", label: "You order", words: "YOU ORDER", subject: "their order" },
  { act: "OFFER", label: "I order", words: "I ORDER", subject: "own order" },
  { act: "PROMISE", label: "I keep the peace", words: "I PEACE" },
  { act: "PROMISE", label: "I stay out of", words: "I AVOID", subject: "province" },
  { act: "PROMISE", label: "I order", words: "I ORDER", subject: "own order" },
];
const option = (value, label = value) => html("option", { value }, label);
const termsTag = (terms) => terms && [" ", html("span", { class: "terms" }, terms)];

function pressLog({ letters, deals, breaches }) {
  const entries = letters.map((letter, index) => {
    const before = letters[index - 1];
    const isNewRound = before?.phase !== letter.phase || before.round !== letter.round;
    return [
      isNewRound && html("h3", {}, `${letter.phase}, round ${letter.round}`),
      html("p", { class: "letter" }, powerName(letter.sender), " to ", powerName(letter.recipient), ": ", letter.text, termsTag(letter.terms)),
    ];
  });
  const standing = [
    ...Object.entries(deals).map(([other, terms]) => html("p", {}, "In force with ", powerName(other), ":", termsTag(terms))),
    ...breaches.map((breach) => html("p", { class: "went-wrong" }, powerName(breach.power), " failed ", powerName(breach.toward), ` in ${breach.title}:`, termsTag(breach.terms))),
  ];
  return card("press", "Press",
    standing.length > 0 && html("div", { id: "deals" }, standing),
    html("div", { id: "letters" }, entries.length ? entries : quiet("Nothing has been said yet.")));
}

// A message as a line of the reply. A full stop keeps its last word from reading as a mention of the terms.
function lineOf(recipient, { text, terms, accepts }) {
  const bracket = (act) => {
    const own = terms.filter((term) => term.act === act).map((term) => term.words);
    return own.length > 0 && `[${act} ${own.join("; ")}]`;
  };
  const brackets = [accepts && "[ACCEPT]", bracket("OFFER"), bracket("PROMISE")].filter(Boolean);
  const said = text.replace(/\s+/g, " ").trim().replace(/<(\/?(?:press|notes))>/gi, "‹$1›");
  return (said || brackets.length > 0) && [`${recipient}:`, brackets.length ? said.replace(/\w$/, "$&.") : said, ...brackets].join(" ");
}

class PressPane {
  constructor(ask) {
    Object.assign(this, { ask, ...ask.panel.press });
    this.recipients = [...this.others, "ALL"];
    this.to = ask.draft?.to ?? Object.keys(this.offers)[0] ?? this.recipients[0];
    this.messages = ask.draft?.messages ?? Object.fromEntries(this.recipients.map((each) => [each, { text: "", terms: [], accepts: false }]));
    this.fields = html("fieldset", { class: "stack" });
    this.fields.disabled = !ask.isOpen;
    this.element = card("writing", `Your messages, round ${this.round} of ${this.rounds}`, this.fields);
    this.show();
  }

  get message() {
    return this.messages[this.to];
  }

  lines() {
    return this.recipients.map((each) => lineOf(each, this.messages[each])).filter(Boolean);
  }

  change(edit) {
    edit();
    this.ask.complain("");
    this.keep();
    this.show();
  }

  keep() {
    this.ask.keep({ to: this.to, messages: this.messages });
  }

  show() {
    const { message, to } = this;
    const text = html("textarea", { id: "message", rows: 3, maxlength: this.longest, "aria-label": "Message", placeholder: `To ${to === "ALL" ? "everyone" : titled(to)}, in up to ${this.longest} characters` });
    text.value = message.text;
    text.addEventListener("input", () => {
      message.text = text.value;
      this.keep();
      this.showCounts();
    });
    this.tabs = this.recipients.map((each) =>
      button({ "aria-pressed": each === to, "data-to": each }, () => this.change(() => (this.to = each)), powerName(each)));
    this.sender = sendButton("", () => this.send());
    this.fields.replaceChildren(...present([
      html("div", { id: "recipients", class: "buttons" }, this.tabs),
      Object.entries(this.offers).map((entry) => this.offerRow(...entry)),
      text,
      message.terms.map((term) => html("p", { class: "line" }, html("span", {}, termsTag(`${term.act} ${term.words}`)),
        button({ class: "remove", "aria-label": `Take back ${term.words}` }, () => this.change(() => message.terms.splice(message.terms.indexOf(term), 1)), "×"))),
      to !== "ALL" && this.termPicker(),
      this.ask.refusal,
      this.sender,
    ]));
    this.showCounts();
  }

  showCounts() {
    for (const tab of this.tabs) tab.classList.toggle("drafted", Boolean(lineOf(tab.dataset.to, this.messages[tab.dataset.to])));
    const count = this.lines().length;
    this.sender.textContent = count ? `Send ${counted(count, "message")}` : "Say nothing this round";
  }

  offerRow(sender, terms) {
    const answer = this.messages[sender];
    return html("p", { class: "line offer" }, html("span", {}, powerName(sender), " offers", termsTag(terms)),
      button({ "aria-pressed": answer.accepts }, () => this.change(() => (answer.accepts = !answer.accepts)), answer.accepts ? "Accepting" : "Accept"));
  }

  termPicker() {
    const { power, names } = this.ask.panel;
    const subjects = {
      province: Object.entries(names).map(([province, name]) => [province, `${province} ${name}`]),
      "own order": this.legal[power].map((order) => [order]),
      "their order": this.legal[this.to].map((order) => [order]),
    };
    const kind = html("select", { id: "term", "aria-label": "Term" }, TERMS.map((term, index) => option(index, `${titled(term.act)}: ${term.label}`)));
    const subject = html("select", { id: "subject", "aria-label": "Province or order" });
    const phases = html("select", { id: "phases", "aria-label": "Movement phases" },
      Array.from({ length: this.most_phases }, (_, index) => option(index + 1, `for ${counted(index + 1, "phase")}`)));
    const fit = () => {
      const wanted = TERMS[kind.value].subject;
      subject.replaceChildren(...(subjects[wanted] ?? []).map((each) => option(...each)));
      subject.hidden = !wanted;
      phases.hidden = Boolean(wanted?.endsWith("order"));
    };
    const add = () => {
      const { act, words } = TERMS[kind.value];
      this.addTerm({ act, words: [words, ...[subject, phases].filter((each) => !each.hidden).map((each) => each.value)].join(" ") });
    };
    kind.addEventListener("change", fit);
    fit();
    return html("div", { id: "picker" }, kind, subject, phases, button({}, add, "Add term"));
  }

  async addTerm(term) {
    const { message, to } = this;
    const terms = [...message.terms.filter((each) => each.act !== term.act || each.words !== term.words), term];
    if (await this.isSound([lineOf(to, { ...message, text: "", terms })])) this.change(() => (message.terms = terms));
  }

  // The reader tells a model what was done in spite of a fault. Here nothing is, so only the cause is shown.
  async isSound(lines) {
    const { error, rejected } = await this.ask.read(this.reply(lines));
    const cause = (reason) => reason.replace(/^(not )?sent[^:]*: /, "").replace(/^sent, but cut to/, "it is over");
    const problem = error || rejected.map(({ text, reason }) => `To ${titled(text.split(":")[0])}: ${cause(reason)}.`).join(" ");
    this.ask.complain(problem);
    return !problem;
  }

  reply(lines) {
    return ["<press>", ...lines, "</press>"].join("\n");
  }

  async send() {
    const lines = this.lines();
    if (await this.isSound(lines)) this.ask.send(this.reply(lines));
  }
}
