// The study as `viewer.rs` packs it, and predictions from its coefficients.

import { vectorAt } from "report/camera.js";
import { find } from "report/dom.js";

/**
 * @typedef {[start: number, length: number]} Span Words of the arrays.
 * @typedef {{column: number, values: Span}} Field
 * @typedef {{label: string, shifts: Span, slopes: Span}} Profile
 * @typedef {"estimate" | "std_error" | "f" | "p_value" | "q_value" | "p_fwe" | "p_tfce"} Statistic
 * @typedef {{name: string, correction: "flips" | "holm", statistics: Partial<Record<Statistic, Span>>}} Test
 * @typedef {[name: string, column: number, test: number | null]} Column
 * @typedef {{name: string, isContrast: boolean, per: string[], columns: Column[], test: number | null}} Effect
 * @typedef {[red: number, green: number, blue: number][]} Colours
 *
 * @typedef {object} PackedStructure
 * @property {string} name
 * @property {"RAS" | "LPS" | null} space
 * @property {[number, number, number]} thinnest
 * @property {Span} mean
 * @property {Span} normals
 * @property {Span} faces
 * @property {Span} base
 * @property {Field[]} selected
 * @property {Field[]} full
 * @property {number | null} tested
 * @property {Span | null} particles
 *
 * @typedef {object} Study
 * @property {{name: string, labels: string[], centre: number} | null} time
 * @property {number[]} varying
 * @property {{label: string, cells: Profile[]}[]} rows
 * @property {PackedStructure[]} structures
 * @property {Effect[]} effects
 * @property {Test[]} tests
 * @property {number} firstEffect
 * @property {number | null} firstMask
 * @property {number} level
 * @property {Colours} signedColours
 * @property {Colours} positiveColours
 * @property {string[]} notes
 *
 * @typedef {Map<number, Float32Array>} Fields A coefficient at each vertex, by column of the design.
 */

/** @type {Study} */
export const study = JSON.parse(find("study", HTMLScriptElement).text);

const arrays = decode(find("arrays", HTMLScriptElement).text);

/**
 * @param {string} base64
 * @returns {ArrayBuffer}
 */
function decode(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes.buffer;
}

/** @type {(span: Span) => Float32Array} */
const numbers = ([start, length]) => new Float32Array(arrays, 4 * start, length);

/** @type {(span: Span) => Uint32Array} */
const indices = ([start, length]) => new Uint32Array(arrays, 4 * start, length);

/**
 * A profile's weight for each varying column, at one stop of the time slider.
 * @param {Span} span Its shifts or its slopes.
 * @param {number} stop
 * @returns {Float32Array}
 */
export function weights(span, stop) {
  return numbers(span).subarray(stop * study.varying.length, (stop + 1) * study.varying.length);
}

/**
 * Adds the weighted fields to `sum`.
 * @param {Float32Array} sum
 * @param {Fields} fields
 * @param {Float32Array} weights One for each varying column.
 * @returns {Float32Array}
 */
export function combine(sum, fields, weights) {
  for (const [index, weight] of weights.entries()) {
    const field = fields.get(study.varying[index]);
    if (!field || weight === 0) continue;
    for (let at = 0; at < sum.length; at++) sum[at] += weight * field[at];
  }
  return sum;
}

/** So many of a shape's vertices are enough to frame it. */
const OUTLINE = 2000;

/** A surface, or bare points, with its coefficients. */
export class Structure {
  /** @param {PackedStructure} packed */
  constructor(packed) {
    this.packed = packed;
    this.mean = numbers(packed.mean);
    this.normals = numbers(packed.normals);
    this.faces = indices(packed.faces);
    this.base = numbers(packed.base);
    this.particles = packed.particles && indices(packed.particles);
    this.count = this.mean.length / 3;
    this.isBare = this.faces.length === 0;

    /** @type {(fields: Field[], convert: (values: Float32Array) => Float32Array) => Fields} */
    const unpack = (fields, convert) => new Map(fields.map(({ column, values }) => [column, convert(numbers(values))]));
    /** The two models' vectors, and their parts along the normals. Only bare points have the full model's vectors. */
    this.selected = {
      vectors: unpack(packed.selected, (vectors) => vectors),
      along: unpack(packed.selected, (vectors) => this.along(vectors)),
    };
    this.full = {
      vectors: unpack(this.isBare ? packed.full : [], (vectors) => vectors),
      along: unpack(packed.full, (values) => (this.isBare ? this.along(values) : values)),
    };

    const ends = [0, Math.max((study.time?.labels.length ?? 0) - 1, 0)];
    const profiles = study.rows.flatMap((row) => row.cells);
    const shapes = [this.mean, ...profiles.flatMap((profile) => ends.map((stop) => this.shape(profile, stop, 1)))];
    const stride = Math.ceil(this.count / OUTLINE);
    /** Some points of the mean shape, and of each profile's at the first and the last time. */
    this.outline = shapes.flatMap((shape) =>
      Array.from({ length: Math.ceil(this.count / stride) }, (_, step) => vectorAt(shape, step * stride)),
    );
  }

  /**
   * @param {Float32Array} vectors
   * @returns {Float32Array}
   */
  along(vectors) {
    const { normals } = this;
    return new Float32Array(this.count).map((_, vertex) => {
      const at = 3 * vertex;
      return vectors[at] * normals[at] + vectors[at + 1] * normals[at + 1] + vectors[at + 2] * normals[at + 2];
    });
  }

  /**
   * A test's statistic at each vertex; NaN where there is none.
   * @param {Test | undefined} test
   * @param {Statistic} name
   * @returns {Float32Array}
   */
  statistic(test, name) {
    const [span, first] = [test?.statistics[name], this.packed.tested];
    if (!span || first === null) return new Float32Array(this.count).fill(NaN);
    const values = numbers(span).subarray(first);
    return this.particles ? Float32Array.from(this.particles, (at) => values[at]) : values.subarray(0, this.count);
  }

  /**
   * The predicted shape. Exaggeration stretches its change since the centre time.
   * @param {Profile} profile
   * @param {number} stop
   * @param {number} exaggeration
   * @returns {Float32Array}
   */
  shape(profile, stop, exaggeration) {
    const centre = weights(profile.shifts, study.time?.centre ?? 0);
    const shifts = weights(profile.shifts, stop).map((shift, k) => centre[k] + exaggeration * (shift - centre[k]));
    return combine(this.base.slice(), this.selected.vectors, shifts);
  }
}
