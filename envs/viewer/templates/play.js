// Follows the match at the server, and hands each of the seat's decisions to a panel.
const RETRY_MILLISECONDS = 500;
const GO_ON = "Run the same play command again, without --new, and this page goes on where it was.";
const STATUSES = { asked: "Your move", waiting: "Waiting for the others…", broken: "Stopped", over: "The match is over" };

const refusal = html("p", { id: "refusal", role: "alert", hidden: "" });
const tabName = ownName();
let state = null;
let isGone = false;
let showPanel = null;
let shownAs = "";
// The turn whose answer is on its way. The next turn may open before that post returns.
let sending = null;

// `show(root, ask)` is called whenever the turn changes, and when it opens or closes. See `askOf`.
function usePanel(show) {
  showPanel = show;
  follow();
}

// The second half of a double click would otherwise answer the next decision too.
const sendButton = (label, onClick, attributes = { id: "send", class: "primary" }) =>
  button(attributes, (event) => event.detail > 1 || onClick(), label);

// A browser may forbid storage. The page then works, and only a reload forgets.
function stored(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

// The name is in storage only while the page reloads, so a duplicate of this tab gets another.
function ownName() {
  const name = stored(() => sessionStorage.getItem("tab")) ?? crypto.randomUUID();
  addEventListener("pageshow", () => stored(() => sessionStorage.removeItem("tab")));
  addEventListener("pagehide", () => stored(() => sessionStorage.setItem("tab", name)));
  return name;
}

async function post(path, body = {}) {
  try {
    const headers = { "Content-Type": "application/json" };
    return await (await fetch(path, { method: "POST", headers, body: JSON.stringify({ tab: tabName, ...body }) })).json();
  } catch {
    return { error: "The server does not answer. Your draft is kept: try again when it is back." };
  }
}

async function follow() {
  for (;;) {
    const query = new URLSearchParams({ tab: tabName, after: isGone ? "" : (state?.version ?? "") });
    const latest = await fetch(`/state?${query}`).then((response) => (response.ok ? response.json() : null)).catch(() => null);
    if (latest && state && latest.match_id !== state.match_id) return location.reload();
    if (latest?.status === "over") {
      stored(() => localStorage.removeItem(latest.match_id));
      return location.replace("/replay#turn=end");
    }
    if (latest && isGone) complain("");
    isGone = !latest;
    state = latest ?? state;
    if (latest?.held === "nowhere") await post("/sit");
    else showState();
    if (isGone) await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
  }
}

function showState() {
  const notice = noticeNow();
  byId("notice").hidden = !notice;
  fill("notice", notice);
  if (!state) return;
  const isOpen = state.status === "asked" && state.held === "here";
  const rivals = new Set(Object.entries(state.players).filter(([seat]) => seat !== state.seat).map(([, name]) => name));
  fill("who", "You are ", html("b", {}, state.seat), rivals.size > 0 && html("span", { class: "quiet" }, ` against ${[...rivals].join(", ")}`));
  fill("status", isGone ? "Not connected" : state.held === "elsewhere" ? "Looking on" : STATUSES[state.status]);
  byId("status").className = isOpen && !isGone ? "asked" : "";
  const { question } = state;
  if (!question || shownAs === `${isOpen} ${question.turn}`) return;
  shownAs = `${isOpen} ${question.turn}`;
  complain("");
  fill("prompt", [question.rules, question.view].filter(Boolean).join("\n\n"));
  byId("show-rules").hidden = !question.rules;
  showPanel(byId("panel"), askOf(question, isOpen));
  Object.assign(byId("panel").dataset, { turn: question.turn, open: isOpen });
}

function noticeNow() {
  if (state?.status === "broken") return `The match broke off, and the terminal says what to mend. ${GO_ON}`;
  if (isGone) return `The server does not answer. ${GO_ON}`;
  if (state.held === "elsewhere") return ["This match is being played in another tab.", button({}, () => post("/sit"), "Play here")];
  return state.silent.length > 0 && `No answer from ${state.silent.join(", ")}. The match waits, and goes on when the model is back.`;
}

// What a panel gets: the server's question, and the means to answer it.
function askOf(question, isOpen) {
  const { match_id } = state;
  const { turn } = question;
  const kept = stored(() => JSON.parse(localStorage.getItem(match_id)));
  return {
    ...question,
    isOpen,
    // The element in which refusals appear, for the panel to place.
    refusal,
    complain,
    // What `keep` was last given in this turn, in any tab.
    draft: kept?.turn === turn ? kept.draft : null,
    keep: (draft) => stored(() => localStorage.setItem(match_id, JSON.stringify({ turn, draft }))),
    // Gives {action, faults, rejected, preview}, or {error}. It plays nothing.
    read: (reply) => post("/read", { match_id, turn, reply }),
    send: (reply) => send({ match_id, turn, reply }),
  };
}

async function send(body) {
  if (sending === body.turn) return;
  sending = body.turn;
  const { error, is_incomplete } = await post("/answer", body);
  if (sending === body.turn) sending = null;
  if (error) complain(error, is_incomplete && sendButton("Send anyway", () => send({ ...body, accept_defaults: true }), {}));
}

function complain(text, ...more) {
  refusal.replaceChildren(...present([text, more]));
  refusal.hidden = !text;
  if (text) refusal.scrollIntoView({ block: "nearest" });
}

byId("show-rules").addEventListener("click", () => byId("rules").showModal());
byId("close-rules").addEventListener("click", () => byId("rules").close());
