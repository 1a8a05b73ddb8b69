// A model's calls: what it replied, and what it was asked.

// What the reader has folded or unfolded stays so from step to step.
const unfolded = new Map();

function folding(title, content, open, kind = "") {
  const details = html("details", { class: kind }, html("summary", {}, title), content);
  details.open = unfolded.get(kind || title) ?? open;
  details.firstChild.addEventListener("click", () => unfolded.set(kind || title, !details.open));
  return details;
}

const callLines = ({ tool_calls = [] }) => tool_calls.map((call) => `${call.name}(${JSON.stringify(call.arguments)})`);
const spoken = (content, said) => html("pre", {}, [content, ...callLines(said)].join("\n"));

function replyCard(call, title = "Reply") {
  return card(
    null,
    [title, call.reply_tokens > 0 && tag(`${call.reply_tokens} tokens`), call.finish === "length" && tag("cut off at the token limit", "bad")],
    call.reasoning && [folding("reasoning", html("pre", {}, call.reasoning), true), quiet("answer")],
    html("pre", { class: "reply" }, call.reply),
    call.malformed_tool_call && tag("a malformed tool call", "bad"),
    call.tool_calls && [quiet("tool calls"), html("pre", { class: "calls" }, callLines(call).join("\n"))],
  );
}

// The calls that came before this one in its row, all of which the model saw again.
function earlierInRow(call, steps) {
  if (call.row === null) return [];
  const row = steps.flatMap((step) => step.calls).filter((other) => other.seat === call.seat && other.row === call.row);
  return row.slice(0, row.indexOf(call));
}

// A row's first call brings all its messages to it, and a later one only its last few.
const brought = (call, isFirst) => (isFirst ? call.messages : call.messages.slice(-call.added));

function earlierTurns(calls) {
  const turn = (call, i) => [
    ...brought(call, i === 0).flatMap((message) => [quiet(`${call.turn}: ${message.role}`), spoken(message.content, message)]),
    quiet(`${call.turn}: its reply`),
    spoken(call.reply, call),
  ];
  const title = `${calls.length} earlier ${calls.length === 1 ? "turn" : "turns"} of this row`;
  return folding(title, html("div", {}, calls.map(turn)), false, "earlier");
}

function promptCard(call, steps) {
  const earlier = earlierInRow(call, steps);
  const messages = brought(call, earlier.length === 0);
  const size = `${call.prompt_tokens} tokens${earlier.length ? ", with the earlier turns" : ""}`;
  const tools = (earlier[0] ?? call).tools;
  const prompt = card(
    null,
    ["Prompt", call.prompt_tokens > 0 && tag(size), call.shed > 0 && tag("shortened to fit")],
    tools && folding("tools", html("pre", {}, JSON.stringify(tools, null, 1)), false),
    earlier.length > 0 && earlierTurns(earlier),
    messages.map((message, i) => {
      const title = [`${i + 1}. ${message.role}`, message.name].filter(Boolean).join(" ");
      return folding(title, spoken(message.content, message), i === messages.length - 1);
    }),
  );
  prompt.classList.add("prompt");
  return prompt;
}
