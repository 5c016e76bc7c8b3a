// The maps on offer, and the scene that each makes of the user's choices.

import { format } from "report/dom.js";
import { combine, study, weights } from "report/study.js";

/**
 * @import {Colours, Effect, Profile, Statistic, Structure, Test} from "report/study.js"
 *
 * @typedef {object} Choices
 * @property {number} stop The time slider's position.
 * @property {number} exaggeration
 * @property {{statistic: Statistic, name: string, level: number} | null} mask
 * @property {Test | undefined} maskTest The test that masks maps which have none of their own.
 * @property {string} lengthUnit Empty if unknown.
 * @property {string} timeUnit Empty if unknown.
 *
 * @typedef {object} Panel
 * @property {string} label
 * @property {Float32Array} positions
 * @property {Float32Array} values NaN where the map is masked.
 * @property {Float32Array | null} arrows
 * @property {Float32Array} [shading] The normals of `positions`, once they have been needed.
 *
 * @typedef {object} Scene
 * @property {string} title
 * @property {{label: string, panels: Panel[]}[]} rows
 * @property {Colours} colours
 * @property {boolean} signed
 * @property {number} limit The value at the end of the colour scale.
 * @property {string} quantity What the colours stand for; empty if they stand for nothing.
 * @property {[string, string]} ends What negative and positive values mean.
 * @property {string} masked What grey stands for; empty without a mask.
 * @property {string} caption
 *
 * @typedef {object} Offer
 * @property {string} label
 * @property {string} group
 * @property {boolean} isTimed Whether it shows the profiles, which have no tests of their own.
 * @property {Effect} [effect]
 * @property {(choices: Choices) => Scene} scene
 */

/**
 * @param {Structure} structure
 * @returns {Offer[]}
 */
export function offers(structure) {
  const isTested = structure.packed.tested !== null;
  /** @type {(effect: Effect) => boolean} */
  const hasValues = ({ columns: [[, column, test]] }) => (isTested ? test !== null : structure.full.along.has(column));
  const all = [
    ...(study.time ? changeMaps(structure, study.time) : []),
    ...study.effects.filter(hasValues).map((effect) => effectMap(structure, effect)),
    ...study.effects.flatMap(({ test }) => (isTested && test !== null ? [testMap(structure, study.tests[test])] : [])),
  ];
  return all.length > 0 ? all : [meanMap(structure)];
}

/** @type {(fields: Float32Array[]) => number} */
const largest = (fields) =>
  fields.reduce((most, values) => values.reduce((a, b) => Math.max(a, Math.abs(b) || 0), most), 0);

/** @type {(structure: Structure) => string} */
const direction = (structure) => (structure.isBare ? "away from the centre" : "along the normal");

/**
 * A length for each unit of some variables, as in `mm per year`.
 * @param {Choices} choices
 * @param {string[]} variables
 * @returns {string}
 */
function unit({ lengthUnit, timeUnit }, variables) {
  const per = variables.map((name) => (name === study.time?.name && timeUnit ? timeUnit : `unit of ${name}`));
  return [lengthUnit || "mesh units", ...per].join(" per ");
}

/**
 * @param {Structure} structure
 * @param {Float32Array} values
 * @param {Test | undefined} test
 * @param {Choices} choices
 * @returns {Float32Array}
 */
function masked(structure, values, test, { mask }) {
  if (!mask) return values;
  // The p-values were rounded to single precision, and one from flips often equals the level.
  const [p, level] = [structure.statistic(test, mask.statistic), Math.fround(mask.level)];
  return values.map((value, vertex) => (p[vertex] <= level ? value : NaN));
}

/**
 * What most scenes share.
 * @param {Structure} structure
 * @param {Choices} choices
 * @param {(Test | undefined)[]} tests Those that mask the panels.
 * @param {string} caption
 * @returns {Omit<Scene, "rows" | "limit" | "quantity">}
 */
function common(structure, { mask }, tests, caption) {
  const isHolm = mask && mask.statistic !== "q_value" && tests.some((test) => test?.correction === "holm");
  const holm = isHolm ? " With too few subjects for sign flips, family-wise p is Holm's, and there is no TFCE." : "";
  return {
    title: structure.packed.name,
    colours: study.signedColours,
    signed: true,
    ends: ["inward", "outward"],
    masked: mask ? `${mask.name} > ${format(mask.level)}` : "",
    caption: caption + holm,
  };
}

/**
 * @param {Structure} structure
 * @param {NonNullable<typeof study.time>} time
 * @returns {Offer[]}
 */
function changeMaps(structure, time) {
  const profiles = study.rows.flatMap((row) => row.cells);
  const last = Math.max(time.labels.length - 1, 0);
  /** @typedef {(profile: Profile, stop: number) => Float32Array} Weights */
  /** @type {Weights} */
  const rate = (profile, stop) => weights(profile.slopes, stop);
  /** @type {Weights} */
  const total = (profile, stop) => weights(profile.shifts, stop).map((x, k) => x - weights(profile.shifts, 0)[k]);

  /**
   * @param {string} label
   * @param {Structure["selected"]} model
   * @param {Weights} weigh
   * @param {string} caption
   * @returns {Offer}
   */
  function offer(label, model, weigh, caption) {
    /** @type {(profile: Profile, stop: number) => Float32Array} */
    const values = (profile, stop) => combine(new Float32Array(structure.count), model.along, weigh(profile, stop));
    // One scale serves all times, so that playing does not move it.
    const stops = [time.centre, ...[0, 0.25, 0.5, 0.75, 1].map((share) => Math.round(share * last))];
    /** @type {number | undefined} */
    let limit;
    /** @type {Offer["scene"]} */
    const scene = (choices) => {
      const { stop, exaggeration, maskTest } = choices;
      limit ??= Math.max(...profiles.map((profile) => largest(stops.map((at) => values(profile, at)))));
      /** @type {(profile: Profile) => Panel} */
      const panel = (profile) => ({
        label: profile.label,
        positions: structure.shape(profile, stop, exaggeration),
        values: masked(structure, values(profile, stop), maskTest, choices),
        arrows: structure.isBare
          ? combine(new Float32Array(3 * structure.count), model.vectors, weigh(profile, stop))
          : null,
      });
      const none = limit > 0 ? "" : ` No term with ${time.name} is in this model, so nothing changes.`;
      const shared = common(structure, choices, [maskTest], caption + none);
      const when = last > 0 ? `, ${time.name} = ${time.labels[stop]}` : "";
      const isStretched = exaggeration > 1 && stop !== time.centre;
      const stretch = isStretched
        ? ` (change of shape from ${time.labels[time.centre]} exaggerated ×${exaggeration})`
        : "";
      const name = weigh === total ? `Change since ${time.name} = ${time.labels[0]},` : label;
      return {
        ...shared,
        title: shared.title + when + stretch,
        rows: study.rows.map((row) => ({ label: row.label, panels: row.cells.map(panel) })),
        limit,
        quantity: `${name} ${direction(structure)} (${unit(choices, weigh === total ? [] : [time.name])})`,
        ends: ["contraction", "expansion"],
        masked: shared.masked && `${shared.masked} for ${maskTest?.name}`,
      };
    };
    return { label, group: "Change", isTimed: true, scene };
  }

  const { selected, full } = structure;
  const maps = [
    offer(
      "Change",
      selected,
      rate,
      "How fast each profile's predicted shape changes, by the selected and shrunk model.",
    ),
    offer(
      "Unshrunk change",
      full,
      rate,
      "How fast each profile changes by the full model, with every term and no prior.",
    ),
    offer(
      "Total change",
      selected,
      total,
      "How far each profile's predicted shape has moved since the slider's start.",
    ),
  ];
  return last > 0 ? maps : maps.slice(0, 2);
}

/**
 * @param {Structure} structure
 * @param {Effect} effect
 * @returns {Offer}
 */
function effectMap(structure, effect) {
  const tests = effect.columns.map(([, , test]) => (test === null ? undefined : study.tests[test]));
  const caption =
    `The effect of ${effect.name} in the full model, on the mean shape. Beside an intercept, a level is set against ` +
    "the reference level, with other factors at theirs and numbers at their centre.";
  /** @type {Offer["scene"]} */
  const scene = (choices) => {
    const values = effect.columns.map(([, column], k) =>
      structure.isBare
        ? (structure.full.along.get(column) ?? new Float32Array())
        : structure.statistic(tests[k], "estimate"),
    );
    const panels = effect.columns.map(([label, column], k) => ({
      label,
      positions: structure.mean,
      values: masked(structure, values[k], tests[k], choices),
      arrows: structure.full.vectors.get(column) ?? null,
    }));
    // The terms in a contrast need not share a unit.
    const measure = effect.isContrast ? "" : ` (${unit(choices, effect.per)})`;
    const quantity = `Effect ${direction(structure)}${measure}`;
    return {
      ...common(structure, choices, tests, caption),
      rows: [{ label: "", panels }],
      limit: largest(values),
      quantity,
    };
  };
  return { label: `Effect of ${effect.name}`, group: "Effects", isTimed: false, effect, scene };
}

/**
 * @param {Structure} structure
 * @param {Test} test
 * @returns {Offer}
 */
function testMap(structure, test) {
  /** @type {Offer["scene"]} */
  const scene = (choices) => {
    const f = structure.statistic(test, "f");
    const panel = {
      label: test.name,
      positions: structure.mean,
      values: masked(structure, f, test, choices),
      arrows: null,
    };
    return {
      ...common(
        structure,
        choices,
        [test],
        `The Type III test of all columns of ${test.name} at once, in the full model.`,
      ),
      rows: [{ label: "", panels: [panel] }],
      colours: study.positiveColours,
      signed: false,
      limit: largest([f]),
      quantity: "F statistic",
      ends: ["", ""],
    };
  };
  return { label: `F of ${test.name}`, group: "Tests of whole terms", isTimed: false, scene };
}

/**
 * For a model without covariates.
 * @param {Structure} structure
 * @returns {Offer}
 */
function meanMap(structure) {
  const panels = [{ label: "", positions: structure.mean, values: new Float32Array(structure.count), arrows: null }];
  /** @type {Offer["scene"]} */
  const scene = (choices) => ({
    ...common(structure, choices, [], "The mean shape."),
    rows: [{ label: "", panels }],
    limit: 0,
    quantity: "",
  });
  return { label: "Mean shape", group: "", isTimed: false, scene };
}
