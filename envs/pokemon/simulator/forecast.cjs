// What moves would do, by the simulator's own rules, in a mock battle that holds only what it is told.
// It is given no real battle, so it has nothing hidden to give away.
"use strict";
const { Battle, PRNG, Pokemon, toID } = require("@pkmn/sim");

const SEED = [0, 0, 0, 0];
// What random battles give nearly every stat.
const EVS = { hp: 85, atk: 85, def: 85, spa: 85, spd: 85, spe: 85 };
const mocks = new Map();

function mockBattle(format) {
  if (!mocks.has(format)) {
    const battle = new Battle({ formatid: format, seed: SEED });
    for (const name of ["p1", "p2"]) battle.setPlayer(name, { name, team: [{ species: "Mew", moves: ["splash"] }] });
    mocks.set(format, battle);
  }
  return mocks.get(format);
}

function setField(battle, { weather, field }) {
  const state = (id) => battle.initEffectState({ id });
  const ids = field.map(toID);
  const terrain = ids.find((id) => id.endsWith("terrain")) ?? "";
  Object.assign(battle.field, {
    weather: toID(weather),
    weatherState: state(toID(weather)),
    terrain,
    terrainState: state(terrain),
    pseudoWeather: Object.fromEntries(ids.filter((id) => id !== terrain).map((id) => [id, state(id)])),
  });
}

// Puts a Pokémon on the field, and gives a function that undoes what trying a move does to it.
function place(side, known) {
  const species = side.battle.dex.species.get(known.species);
  const item = known.item ?? species.requiredItems?.[0] ?? "";
  const { level, ability } = known;
  const pokemon = new Pokemon({ species: species.name, level, ability, item, gender: "N", moves: ["splash"], evs: EVS }, side);
  side.active[0] = side.pokemon[0] = pokemon;
  Object.assign(pokemon.storedStats, known.stats);
  Object.assign(pokemon, { isActive: true, types: known.types, status: known.status, transformed: known.transformed });
  pokemon.terastallized = pokemon.teraType = known.tera || undefined;
  return () => {
    pokemon.hp = Math.max(1, Math.floor(known.health * pokemon.maxhp));
    pokemon.abilityState = side.battle.initEffectState({ id: pokemon.ability, target: pokemon });
    pokemon.clearBoosts();
    Object.assign(pokemon.boosts, known.boosts);
    pokemon.volatiles = {};
    for (const id of known.effects.map(toID)) pokemon.volatiles[id] = side.battle.initEffectState({ id, target: pokemon });
  };
}

// The events that shape a move before it is used, in the simulator's order.
function shape(battle, name, user, target) {
  const move = battle.dex.getActiveMove(name);
  user.hpType = move.type;
  battle.setActiveMove(move, user, target);
  move.priority = battle.singleEvent("ModifyPriority", move, null, user, null, null, move.priority);
  move.priority = battle.runEvent("ModifyPriority", user, null, move, move.priority);
  for (const event of ["ModifyType", "ModifyMove"]) battle.singleEvent(event, move, null, user, target, move, move);
  for (const event of ["ModifyType", "ModifyMove"]) battle.runEvent(event, user, target, move, move);
  return move;
}

// Without the stages of accuracy and evasion, which a prompt lists as boosts.
function accuracy(battle, move, user, target) {
  if (move.accuracy === true) return 100;
  const modified = battle.runEvent("ModifyAccuracy", target, user, move, move.accuracy);
  const final = battle.runEvent("Accuracy", target, user, move, modified);
  return final === true ? 100 : Math.min(100, Math.round(final));
}

function effectiveness(battle, move, user, target) {
  // Only laying such a move ignores immunities; its hit does not.
  if (move.flags.futuremove) move.ignoreImmunity = false;
  const steps = ["hitStepTypeImmunity", "hitStepTryHitEvent", "hitStepTryImmunity"];
  const lands =
    battle.runEvent("TryMove", user, target, move) && steps.every((step) => battle.actions[step]([target], user, move)[0]);
  if (!lands) return 0;
  return move.damage || move.damageCallback || move.ohko ? 1 : 2 ** target.runEffectiveness(move);
}

function forecast(format, position) {
  const battle = mockBattle(format);
  // An error can leave it in the middle of an event, so it is kept only after a success.
  mocks.delete(format);
  battle.prng = new PRNG(SEED);
  setField(battle, position);
  const resets = [place(battle.p1, position.user), place(battle.p2, position.target)];
  const [user, target] = [battle.p1.active[0], battle.p2.active[0]];
  const moves = position.moves.map((name) => {
    if (!battle.dex.moves.get(name).exists) return {};
    for (const reset of resets) reset();
    const move = shape(battle, name, user, target);
    const facts = {
      type: move.type === "???" ? "typeless" : move.type,
      category: move.category.toLowerCase(),
      accuracy: accuracy(battle, move, user, target),
      priority: move.priority,
    };
    if (move.category === "Status") return facts;
    if (move.basePower) facts.power = move.basePower;
    else facts.estimated_power = move.basePowerCallback?.call(battle, user, target, move) || 0;
    return { ...facts, effectiveness: effectiveness(battle, move, user, target) };
  });
  battle.clearActiveMove(true);
  battle.log.length = battle.sentLogPos = 0;
  battle.lastMoveLine = -1;
  mocks.set(format, battle);
  return moves;
}

module.exports = { forecast };
