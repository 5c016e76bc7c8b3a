// Particles and landmarks, as points with arrows. They need no WebGL.

import { blend, project, vectorAt } from "report/camera.js";
import { placeOnScale } from "report/surface.js";

/**
 * @import {Vector, Viewport} from "report/camera.js"
 * @import {Panel, Scene} from "report/maps.js"
 */

/** A click finds a point within this many pixels. */
const REACH = 12;
const [OUTLINE, ARROW] = ["#8a919a", "#22262b"];

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Vector} from
 * @param {Vector} to
 * @param {number} head The most pixels that its head takes.
 */
export function drawArrow(context, [x, y], [tipX, tipY], head) {
  const [angle, size] = [Math.atan2(tipY - y, tipX - x), Math.min(head, Math.hypot(tipX - x, tipY - y) / 2)];
  context.beginPath();
  context.moveTo(x, y);
  context.lineTo(tipX, tipY);
  for (const turn of [-0.45, 0.45]) {
    context.moveTo(tipX, tipY);
    context.lineTo(tipX - size * Math.cos(angle + turn), tipY - size * Math.sin(angle + turn));
  }
  context.stroke();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Scene} scene
 * @param {Viewport & {panel: Panel}} viewport
 * @param {number} stretch How many times longer the arrows are drawn.
 * @param {number} size The size of the shape.
 */
export function paintPoints(context, scene, viewport, stretch, size) {
  const { positions, values, arrows } = viewport.panel;
  const seen = Array.from(values, (_, point) => project(viewport, vectorAt(positions, point)));
  const radius = Math.min(Math.max((0.17 * viewport.lens.scale * size) / Math.sqrt(seen.length), 1.2), 3.6);
  context.save();
  context.beginPath();
  context.rect(viewport.x, viewport.y, viewport.width, viewport.height);
  context.clip();
  context.lineCap = "round";

  for (const point of [...seen.keys()].sort((a, b) => seen[a][2] - seen[b][2])) {
    // The far side fades, which is the only cue to depth.
    context.globalAlpha = Math.min(Math.max(1 + (12 * seen[point][2]) / size, 0.18), 1);
    const place = Math.min(Math.max(placeOnScale(scene, values[point]) || 0, 0), 1);
    context.fillStyle = `rgb(${scene.colours[Math.round(place * (scene.colours.length - 1))]})`;
    context.strokeStyle = OUTLINE;
    context.lineWidth = 0.18 * radius;
    context.beginPath();
    context.arc(seen[point][0], seen[point][1], radius, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
    if (!arrows) continue;
    const tip = project(viewport, blend(1, vectorAt(positions, point), stretch, vectorAt(arrows, point)));
    // An arrow that stays within its point would only hide the colour.
    if (Math.hypot(tip[0] - seen[point][0], tip[1] - seen[point][1]) < radius) continue;
    context.strokeStyle = ARROW;
    context.lineWidth = Math.min(0.3 * radius, 1.1);
    drawArrow(context, seen[point], tip, Math.max(1.3 * radius, 2.5));
  }
  context.restore();
}

/**
 * The point nearest to a place on the canvas, if any is near.
 * @param {Viewport & {panel: Panel}} viewport
 * @param {number} x
 * @param {number} y
 * @returns {number | null}
 */
export function pickPoint(viewport, x, y) {
  const distances = viewport.panel.values.map((_, point) => {
    const seen = project(viewport, vectorAt(viewport.panel.positions, point));
    return Math.hypot(seen[0] - x, seen[1] - y);
  });
  const least = distances.reduce((a, b) => Math.min(a, b));
  return least <= REACH ? distances.indexOf(least) : null;
}
