// The one orthographic camera that all panels share.

/**
 * @import {Structure} from "report/study.js"
 *
 * @typedef {[number, number, number]} Vector
 * @typedef {[right: Vector, up: Vector, near: Vector]} Axes The screen's directions, in the frame of the input.
 *
 * @typedef {object} Lens How one panel sees the shape.
 * @property {Axes} axes
 * @property {Vector} centre The point in the middle of the panel.
 * @property {number} scale Pixels for each unit of length.
 * @property {number} depth How far the shape can reach from the centre.
 *
 * @typedef {{x: number, y: number, width: number, height: number, lens: Lens}} Viewport
 */

/** @type {(a: Vector, b: Vector) => number} */
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** @type {(p: number, a: Vector, q: number, b: Vector) => Vector} */
export const blend = (p, a, q, b) => [p * a[0] + q * b[0], p * a[1] + q * b[1], p * a[2] + q * b[2]];

/** @type {(factor: number, a: Vector) => Vector} */
const times = (factor, a) => blend(factor, a, 0, a);

/** @type {(a: Vector, b: Vector) => Vector} */
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];

/** @type {(array: Float32Array, vertex: number) => Vector} */
export const vectorAt = (array, vertex) => [array[3 * vertex], array[3 * vertex + 1], array[3 * vertex + 2]];

/** @type {Axes} */
export const XYZ = [
  [1, 0, 0],
  [0, 1, 0],
  [0, 0, 1],
];

/** The sides towards which x, y and z rise, and then fall. */
const SIDES = {
  RAS: ["the right", "the front", "above", "the left", "behind", "below"],
  LPS: ["the left", "behind", "above", "the right", "the front", "below"],
  unknown: ["+x", "+y", "+z", "−x", "−y", "−z"],
};
const DIRECTIONS = [...XYZ, ...XYZ.map((axis) => times(-1, axis))];

/**
 * Which of the six directions is nearest to `near`.
 * @param {Vector} near
 * @returns {number}
 */
function nearestSide(near) {
  const closeness = DIRECTIONS.map((direction) => dot(direction, near));
  return closeness.indexOf(Math.max(...closeness));
}

/**
 * As in `from the right`.
 * @param {Structure} structure
 * @param {Vector} near
 * @returns {string}
 */
export function sideName(structure, near) {
  return `from ${SIDES[structure.packed.space ?? "unknown"][nearestSide(near)]}`;
}

/**
 * The directions from which a structure can be seen at one click: first its broad side, then along each axis.
 * @param {Structure} structure
 * @returns {{label: string, near: Vector}[]}
 */
export function views(structure) {
  const { thinnest } = structure.packed;
  const broad = { label: "broad side", near: times(nearestSide(thinnest) < 3 ? 1 : -1, thinnest) };
  return [broad, ...DIRECTIONS.map((near) => ({ label: sideName(structure, near), near }))];
}

/**
 * Where a point falls on the canvas, and how near it is.
 * @param {Viewport} viewport
 * @param {Vector} point
 * @returns {Vector}
 */
export function project({ x, y, width, height, lens: { axes, centre, scale } }, point) {
  const offset = blend(1, point, -1, centre);
  return [
    x + width / 2 + scale * dot(offset, axes[0]),
    y + height / 2 - scale * dot(offset, axes[1]),
    dot(offset, axes[2]),
  ];
}

export class Camera {
  /**
   * Frames the shape, with z up unless it is seen along z.
   * @param {Structure} structure
   * @param {Vector} near
   */
  constructor(structure, near) {
    const side = cross(XYZ[nearestSide(near) % 3 === 2 ? 1 : 2], near);
    const right = times(1 / Math.hypot(...side), side);
    /** @type {Axes} */
    this.axes = [right, cross(near, right), near];
    /** @type {Vector} */
    this.centre = [0, 0, 0];
    /** The size, along each of the first axes, of the box that holds the shape at all times. */
    this.extent = this.axes.map((axis) => {
      let [least, greatest] = [Infinity, -Infinity];
      for (const point of structure.outline) {
        least = Math.min(least, dot(axis, point));
        greatest = Math.max(greatest, dot(axis, point));
      }
      this.centre = blend(1, this.centre, (least + greatest) / 2, axis);
      return greatest - least;
    });
    /** The length of the diagonal of its box. A single point has none. */
    this.size = Math.hypot(...this.extent) || 1;
    /** How much of a panel the box fills. Arrows need room beyond it. */
    this.share = structure.isBare ? 0.84 : 0.93;
    this.zoom = 1;
  }

  /**
   * Turns the shape about the screen's vertical and horizontal, in radians.
   * @param {number} rightward
   * @param {number} downward
   */
  turn(rightward, downward) {
    /** @type {(a: Vector, b: Vector, angle: number) => [Vector, Vector]} */
    const rotate = (a, b, angle) => [
      blend(Math.cos(angle), a, Math.sin(angle), b),
      blend(-Math.sin(angle), a, Math.cos(angle), b),
    ];
    const [right, turned] = rotate(this.axes[0], this.axes[2], rightward);
    const [up, near] = rotate(this.axes[1], turned, -downward);
    this.axes = [right, up, near];
  }

  /**
   * Moves the shape across the screen, in units of length.
   * @param {number} rightward
   * @param {number} downward
   */
  move(rightward, downward) {
    this.centre = blend(1, this.centre, 1, blend(-rightward, this.axes[0], downward, this.axes[1]));
  }

  /**
   * @param {number} width
   * @param {number} height
   * @param {boolean} isBehind Whether the panel shows the opposite side.
   * @returns {Lens}
   */
  lens(width, height, isBehind) {
    const { axes, centre, size } = this;
    const [across, down] = this.extent.map((length) => Math.max(length, 0.2 * size));
    const scale = this.share * this.zoom * Math.min(width / across, height / down);
    return {
      axes: isBehind ? [times(-1, axes[0]), axes[1], times(-1, axes[2])] : axes,
      centre,
      scale,
      depth: 8 * size,
    };
  }
}
