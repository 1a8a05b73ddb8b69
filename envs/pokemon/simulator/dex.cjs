// A format's public facts, from the very simulator that plays it.
"use strict";
const { Dex, Teams } = require("@pkmn/sim");

// By the codes of a type's `damageTaken`.
const MULTIPLIERS = [1, 2, 0.5, 0];

function averageHits({ multihit = 1 }) {
  if (!Array.isArray(multihit)) return multihit;
  return multihit[0] === 2 && multihit[1] === 5 ? 3.1 : (multihit[0] + multihit[1]) / 2;
}

const describeMove = (move) => ({
  name: move.name,
  type: move.type,
  category: move.category.toLowerCase(),
  power: move.basePower,
  accuracy: move.accuracy === true ? 100 : move.accuracy,
  priority: move.priority,
  hits: averageHits(move),
  fixed_damage: move.damage ?? null,
  attack_stat: move.overrideOffensiveStat ?? "",
  defence_stat: move.overrideDefensiveStat ?? "",
  self_boosts: (move.target === "self" && move.boosts) || {},
});

const describeSpecies = (species) => ({
  name: species.name,
  types: species.types,
  base_stats: species.baseStats,
  abilities: Object.values(species.abilities),
});

function describeFormat(format) {
  const dex = Dex.forFormat(format);
  const known = Teams.getGenerator(format, [0, 0, 0, 0]).randomSets;
  const inFormat = (species) => {
    const names = [species.id, ...[species.battleOnly ?? []].flat(), species.baseSpecies];
    const entry = names.map((name) => known[dex.toID(name)]).find(Boolean);
    const sets = (entry?.sets ?? []).map((set) => ({
      moves: set.movepool.map((move) => dex.moves.get(move).name),
      abilities: set.abilities ?? [],
      tera_types: set.teraTypes ?? [],
    }));
    return { level: entry?.level ?? 100, sets };
  };
  const species = {};
  for (const one of dex.species.all()) {
    for (const name of [one.name, ...(one.cosmeticFormes ?? [])]) {
      species[name] = { ...describeSpecies(one), ...inFormat(one) };
    }
  }
  const types = dex.types.names();
  const against = (type) => Object.fromEntries(types.map((t) => [t, MULTIPLIERS[dex.types.get(type).damageTaken[t] ?? 0]]));
  const names = (table) => Object.fromEntries(table.all().map(({ id, name }) => [id, name]));
  // Each type of Hidden Power is a move with no text of its own.
  const text = (one) => one.shortDesc || one.desc || (one.realMove ? dex.moves.get(one.realMove).shortDesc : "");
  const texts = (table) => Object.fromEntries(table.all().map((one) => [one.name, text(one)]));
  return {
    moves: Object.fromEntries(dex.moves.all().map((move) => [dex.toID(move.name), describeMove(move)])),
    species,
    damage_taken: Object.fromEntries(types.map((type) => [type, against(type)])),
    items: names(dex.items),
    abilities: names(dex.abilities),
    descriptions: { move: texts(dex.moves), item: texts(dex.items), ability: texts(dex.abilities) },
  };
}

module.exports = { describeFormat };
