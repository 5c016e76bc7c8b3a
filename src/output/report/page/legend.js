// What stands under the panels: the axes, the colour bar and the scale bar.

import { XYZ, dot } from "report/camera.js";
import { format } from "report/dom.js";
import { drawArrow } from "report/points.js";
import { MASK_GREY, placeOnScale } from "report/surface.js";

/**
 * @import {Lens} from "report/camera.js"
 * @import {Scene} from "report/maps.js"
 */

export const INK = "#22262b";
const BAR = { width: 400, height: 14 };

/**
 * Writes a line of text, cut short if it is wider than `room`.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} x
 * @param {number} y Its middle.
 * @param {{size?: number, bold?: boolean, align?: CanvasTextAlign, room?: number}} [style]
 */
export function write(context, text, x, y, { size = 14, bold = false, align = "center", room = 640 } = {}) {
  context.font = `${bold ? "bold " : ""}${size}px Helvetica, Arial, sans-serif`;
  context.textAlign = align;
  context.textBaseline = "middle";
  context.fillStyle = INK;
  // Letters may be squeezed a little before any are lost.
  const share = (1.25 * room) / context.measureText(text).width;
  const signs = [...text];
  context.fillText(share >= 1 ? text : `${signs.slice(0, Math.floor(share * signs.length)).join("")}…`, x, y, room);
}

/**
 * The greatest of 1, 2 and 5 times a power of ten that is at most `value`.
 * @param {number} value
 * @returns {number}
 */
export function roundDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([5, 2].find((factor) => factor * power <= value) ?? 1);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Scene} scene
 * @param {number} middle
 * @param {number} top
 */
export function paintColourBar(context, scene, middle, top) {
  if (!scene.quantity) return;
  const [left, right, bottom] = [middle - BAR.width / 2, middle + BAR.width / 2, top + BAR.height];
  const gradient = context.createLinearGradient(left, 0, right, 0);
  scene.colours.forEach((colour, step) => gradient.addColorStop(step / (scene.colours.length - 1), `rgb(${colour})`));
  context.fillStyle = gradient;
  context.fillRect(left, top, BAR.width, BAR.height);
  context.strokeStyle = INK;
  context.lineWidth = 0.8;
  context.strokeRect(left, top, BAR.width, BAR.height);

  const step = roundDown((scene.limit || 1) / (scene.signed ? 1.7 : 3.4));
  const count = Math.floor(scene.limit / step + 1e-6);
  for (let tick = scene.signed ? -count : 0; tick <= count; tick++) {
    const x = left + BAR.width * placeOnScale(scene, tick * step);
    context.strokeRect(x, bottom, 0, 4);
    write(context, format(tick * step), x, bottom + 14, { size: 13 });
  }
  write(context, scene.ends[0], left - 9, top + BAR.height / 2, { size: 13, align: "right" });
  write(context, scene.ends[1], right + 9, top + BAR.height / 2, { size: 13, align: "left" });
  write(context, scene.quantity, middle, bottom + 35);
  if (scene.masked) {
    write(context, scene.masked, middle + 10, bottom + 57, { size: 13 });
    const start = middle + 10 - Math.min(context.measureText(scene.masked).width, 640) / 2;
    context.fillStyle = `rgb(${Array(3).fill(0.92 * MASK_GREY)})`;
    context.fillRect(start - 20, bottom + 50, 13, 13);
  }
}

/**
 * The input's axes as the lens sees them.
 * @param {CanvasRenderingContext2D} context
 * @param {Lens} lens
 * @param {string} names A letter for each.
 * @param {number} x
 * @param {number} y
 */
export function paintAxes(context, { axes: [right, up] }, names, x, y) {
  context.strokeStyle = INK;
  context.lineWidth = 1.1;
  for (const [index, axis] of XYZ.entries()) {
    const [across, down] = [dot(axis, right), -dot(axis, up)];
    const length = Math.hypot(across, down);
    // An axis that points at the viewer would only hide the others.
    if (length < 0.4) continue;
    drawArrow(context, [x, y, 0], [x + 26 * across, y + 26 * down, 0], 6);
    write(context, names[index], x + (26 + 9 / length) * across, y + (26 + 9 / length) * down, { size: 13 });
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Lens} lens
 * @param {string} unit
 * @param {number} x
 * @param {number} y
 */
export function paintScaleBar(context, { scale }, unit, x, y) {
  const length = roundDown(110 / scale);
  context.fillStyle = INK;
  context.fillRect(x - (length * scale) / 2, y - 1, length * scale, 2.5);
  write(context, `${format(length)} ${unit}`, x, y + 15, { size: 13, room: 140 });
}
