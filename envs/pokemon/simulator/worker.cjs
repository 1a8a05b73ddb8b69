// Holds many battles, and answers each JSON line of messages on stdin with a line of replies on stdout.
"use strict";
const readline = require("node:readline");
const v8 = require("node:v8");
const { Worker } = require("node:worker_threads");
const { Battle, PRNG, Teams, extractChannelMessages } = require("@pkmn/sim");
const { TeamGenerators } = require("@pkmn/randoms");
const { describeFormat } = require("./dex.cjs");
const { forecast } = require("./forecast.cjs");

// Left alone, V8 comes to let garbage reach four times the live heap. Unlike a cap, a ratio suits any number of
// battles. It is set here because a Node that lacked the flag would refuse to start with it on the command line.
v8.setFlagsFromString("--heap-growing-percent=50");
Teams.setGeneratorFactory(TeamGenerators);
const OMNISCIENT = -1;
const games = new Map();

function begin({ format, seeds }) {
  const game = { read: 0, errors: {} };
  const send = (kind, text) => {
    if (kind === "sideupdate" && text.startsWith("\n|error|", 2)) game.errors[text.slice(0, 2)] = text.slice(10);
  };
  game.battle = new Battle({ formatid: format, seed: seeds.battle, send });
  // Given teams take the place of drawn ones.
  for (const side of ["p1", "p2"]) {
    game.battle.setPlayer(side, { name: side, seed: seeds[side], team: seeds.teams?.[side] });
  }
  return game;
}

// An input is a choice for each side that is asked, or new dice.
function feed(game, input) {
  if (input.dice) {
    game.battle.prng = new PRNG(input.dice);
    return;
  }
  game.errors = {};
  for (const side of ["p1", "p2"]) if (input[side]) game.battle.choose(side, input[side]);
}

function report(game) {
  const { battle } = game;
  // `t:` lines carry the time of day.
  const lines = battle.log.slice(game.read).filter((line) => line !== "|" && !line.startsWith("|t:|"));
  const channels = extractChannelMessages(lines.join("\n"), [OMNISCIENT, 1, 2]);
  const sides = {};
  for (const side of battle.sides) {
    sides[side.id] = {
      lines: channels[side.n + 1],
      request: (!battle.ended && side.activeRequest) || { side: side.getRequestData() },
      asked: !battle.ended && Boolean(side.requestState) && !side.isChoiceDone(),
      error: game.errors[side.id] ?? "",
    };
  }
  return { turn: battle.turn, ended: battle.ended, winner: battle.winner ?? "", log: channels[OMNISCIENT], sides };
}

function find({ id, build }) {
  if (build) {
    games.set(id, begin(build));
    for (const input of build.inputs) feed(games.get(id), input);
  }
  return games.get(id);
}

function close({ id }) {
  games.get(id)?.battle.destroy();
  games.delete(id);
  return {};
}

const operations = {
  dex: ({ format }) => describeFormat(format),
  forecast: ({ format, positions }) => ({ forecasts: positions.map((position) => forecast(format, position)) }),
  open: (message) => report(find(message)),
  play(message) {
    const game = find(message);
    game.read = game.battle.log.length;
    feed(game, message.input);
    return report(game);
  },
  close,
  count: () => ({ battles: games.size }),
};

function answer(message) {
  try {
    return operations[message.op](message);
  } catch (error) {
    const game = games.get(message.id);
    games.delete(message.id);
    const fault = String(error.stack ?? error).split("\n").slice(0, 4).join("\n");
    return { fault, log: game ? game.battle.log.slice(game.read).slice(-40) : [] };
  }
}

// A thread of its own, since a simulator that is stuck in a loop would never see stdin close.
const watchParent = `setInterval(() => {
  if (process.ppid !== ${Number(process.argv[2])}) process.kill(process.pid, "SIGKILL");
}, 200);`;
new Worker(watchParent, { eval: true }).unref();

readline
  .createInterface({ input: process.stdin })
  .on("line", (line) => process.stdout.write(JSON.stringify(JSON.parse(line).map(answer)) + "\n"))
  .on("close", () => process.exit());
