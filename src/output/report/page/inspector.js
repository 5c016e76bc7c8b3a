// The numbers of one vertex.

import { vectorAt } from "report/camera.js";
import { format, make, table } from "report/dom.js";
import { study, weights } from "report/study.js";

/** @import {Fields, Profile, Statistic, Structure, Test} from "report/study.js" */

/** Single precision holds no smaller p-value to four digits. */
const LEAST_P = 1e-38;

/** @type {[Statistic, string][]} */
const P_VALUES = [
  ["p_value", "p"],
  ["q_value", "q"],
  ["p_fwe", "Family-wise p"],
  ["p_tfce", "TFCE p"],
];

/**
 * @param {Structure} structure
 * @param {number} vertex
 * @param {number} stop The time slider's position.
 * @returns {HTMLElement[]}
 */
export function inspect(structure, vertex, stop) {
  const name = `${structure.isBare ? "Point" : "Vertex"} ${vertex}`;
  const place = vectorAt(structure.mean, vertex).map((coordinate) => format(coordinate));
  const particle = structure.particles
    ? ` Its tests are those of the nearest particle, ${structure.particles[vertex]}.`
    : "";
  const heading = make("p", [make("strong", [name]), ` lies at (${place.join(", ")}) in the mean shape.${particle}`]);
  const tables = structure.packed.tested === null ? [effects(structure, vertex)] : tests(structure, vertex);
  return [heading, ...(study.time ? [changes(structure, vertex, stop)] : []), ...tables];
}

/**
 * @param {Structure} structure
 * @param {number} vertex
 * @param {number} stop
 * @returns {HTMLElement}
 */
function changes(structure, vertex, stop) {
  /** @type {(profile: Profile, fields: Fields) => number} */
  const change = (profile, fields) =>
    weights(profile.slopes, stop).reduce(
      (sum, weight, k) => sum + weight * (fields.get(study.varying[k])?.[vertex] ?? 0),
      0,
    );
  const rows = study.rows.flatMap((row) =>
    row.cells.map((profile) => [
      [row.label, profile.label].filter(Boolean).join(", ") || "all",
      ...[structure.selected, structure.full].map((model) => format(change(profile, model.along))),
    ]),
  );
  const when = study.time?.labels[stop];
  return table([when ? `Profile at ${study.time?.name} = ${when}` : "Profile", "Change", "Unshrunk"], rows);
}

/**
 * Bare points have vectors, and no tests.
 * @param {Structure} structure
 * @param {number} vertex
 * @returns {HTMLElement}
 */
function effects(structure, vertex) {
  const rows = study.effects
    .flatMap((effect) => effect.columns)
    .flatMap(([name, column]) => {
      const vectors = structure.full.vectors.get(column);
      return vectors ? [[name, ...vectorAt(vectors, vertex).map((part) => format(part))]] : [];
    });
  return table(["Effect", "dx", "dy", "dz"], rows);
}

/**
 * @param {Structure} structure
 * @param {number} vertex
 * @returns {HTMLElement[]}
 */
function tests(structure, vertex) {
  /** @type {(test: Test, name: Statistic) => number} */
  const value = (test, name) => structure.statistic(test, name)[vertex];
  const shown = P_VALUES.filter(([name]) => study.tests.some((test) => test.statistics[name]));
  /** @type {(index: number | null, leading: (test: Test) => number[]) => string[][]} */
  const row = (index, leading) => {
    if (index === null) return [];
    const test = study.tests[index];
    const p = shown.map(([name]) => (value(test, name) < LEAST_P ? `<${LEAST_P}` : format(value(test, name))));
    return [[test.name, ...leading(test).map((number) => format(number)), ...p]];
  };
  /** @type {(test: Test) => number[]} */
  const estimate = (test) => [
    value(test, "estimate"),
    value(test, "std_error"),
    value(test, "estimate") / value(test, "std_error"),
  ];
  const columns = study.effects.flatMap((effect) => effect.columns).flatMap(([, , test]) => row(test, estimate));
  const terms = study.effects.flatMap((effect) => row(effect.test, (test) => [value(test, "f")]));
  const names = shown.map(([, name]) => name);
  return [table(["Column", "Estimate", "Std. error", "t", ...names], columns), table(["Term", "F", ...names], terms)];
}
