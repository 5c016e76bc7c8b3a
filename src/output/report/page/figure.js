// The whole figure on a 2D canvas. The screen and the saved picture differ only in their density of pixels.

import { dot, project, sideName, vectorAt } from "report/camera.js";
import { format } from "report/dom.js";
import { INK, paintAxes, paintColourBar, paintScaleBar, roundDown, write } from "report/legend.js";
import { paintPoints, pickPoint } from "report/points.js";
import { SurfacePainter, pickVertex } from "report/surface.js";

/**
 * @import {Camera, Viewport} from "report/camera.js"
 * @import {Choices, Panel, Scene} from "report/maps.js"
 * @import {Structure} from "report/study.js"
 *
 * @typedef {Viewport & {panel: Panel, heading: string}} Placed
 * @typedef {{label: string, cells: {heading: string, panel: Panel, isBehind: boolean}[]}} Line
 */

/** The figure's width in its own pixels, whatever the window's. */
export const WIDTH = 1000;
/** The most panels in a line: of a grid, and of a single row, which can wrap without harm. */
const MOST_COLUMNS = { grid: 8, single: 4 };
const HEADING = 26;

export let painter = SurfacePainter.create();

/**
 * The scene's rows, wrapped. A surface hides its far side, so a lone row or panel is also shown from behind.
 * @param {Scene} scene
 * @param {Structure} structure
 * @param {Camera} camera
 * @returns {Line[]}
 */
function lines(scene, structure, camera) {
  const wrapped = scene.rows.flatMap(({ label, panels }) => {
    const count = Math.ceil(panels.length / MOST_COLUMNS[scene.rows.length > 1 ? "grid" : "single"]);
    const length = Math.ceil(panels.length / count);
    const cells = panels.map((panel) => ({ heading: panel.label, panel, isBehind: false }));
    return Array.from({ length: count }, (_, line) => ({
      label,
      cells: cells.slice(line * length, (line + 1) * length),
    }));
  });
  if (wrapped.length > 1 || structure.isBare) return wrapped;
  const [{ label, cells }] = wrapped;
  /** @type {(name: string, isBehind: boolean) => string} */
  const seen = (name, isBehind) =>
    [name, sideName(structure, camera.lens(1, 1, isBehind).axes[2])].filter(Boolean).join(", ");
  const sides = [false, true];
  return cells.length === 1
    ? [
        {
          label,
          cells: sides.map((isBehind) => ({ ...cells[0], heading: seen(cells[0].heading, isBehind), isBehind })),
        },
      ]
    : sides.map((isBehind) => ({ label: seen(label, isBehind), cells: cells.map((cell) => ({ ...cell, isBehind })) }));
}

/** A scene, laid out. */
export class Figure {
  /**
   * @param {Scene} scene
   * @param {Structure} structure
   * @param {Camera} camera
   * @param {Choices} choices
   */
  constructor(scene, structure, camera, choices) {
    this.scene = scene;
    this.structure = structure;
    this.size = camera.size;
    this.choices = choices;

    const all = lines(scene, structure, camera);
    const gutter = all.some((line) => line.label) ? 30 : 0;
    const columns = Math.max(...all.map((line) => line.cells.length));
    const width = Math.floor(Math.min((WIDTH - gutter) / columns, 480));
    const aspect = Math.min(Math.max(camera.extent[1] / camera.extent[0] || 1, 0.62), 1.25);
    const height = Math.round(Math.min(1.04 * width * aspect, all.length > 1 ? 270 : 420));
    const left = Math.round((WIDTH + gutter - columns * width) / 2);
    let y = 30;
    /** @type {{label: string, cells: Placed[]}[]} */
    this.rows = all.map(({ label, cells }, index) => {
      const isRepeated = cells.every((cell, column) => cell.heading === (all[index - 1]?.cells[column]?.heading ?? ""));
      y += (isRepeated ? 0 : HEADING) + height;
      const placed = cells.map(({ heading, panel, isBehind }, column) => ({
        x: left + column * width,
        y: y - height,
        width,
        height,
        lens: camera.lens(width, height, isBehind),
        panel,
        heading: isRepeated ? "" : heading,
      }));
      return { label, cells: placed };
    });
    this.legendTop = y + 20;
    this.height = this.legendTop + (scene.masked ? 86 : 68);
  }

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {number} density The canvas's pixels for each of the figure's.
   * @param {number | null} marked The vertex to mark.
   */
  paint(canvas, density, marked) {
    const { scene, structure, legendTop } = this;
    canvas.width = Math.round(WIDTH * density);
    canvas.height = Math.round(this.height * density);
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.fillStyle = "white";
    context.fillRect(0, 0, canvas.width, canvas.height);
    context.scale(density, density);

    // A browser may take the context away, as when a laptop sleeps.
    if (painter?.gl.isContextLost()) painter = SurfacePainter.create();
    const stretch = this.stretch();
    const title = stretch ? `${scene.title}; arrows ×${format(stretch)}` : scene.title;
    write(context, title, 6, 13, { align: "left", room: WIDTH - 12 });
    for (const { label, cells } of this.rows) {
      if (!structure.isBare) painter?.paint(context, scene, structure.faces, cells);
      for (const cell of cells) {
        if (structure.isBare) paintPoints(context, scene, cell, stretch, this.size);
        write(context, cell.heading, cell.x + cell.width / 2, cell.y - 10, {
          size: 15,
          bold: true,
          room: cell.width - 8,
        });
        if (marked !== null) this.mark(context, cell, marked);
      }
      context.save();
      context.translate(cells[0].x - 15, cells[0].y + cells[0].height / 2);
      context.rotate(-Math.PI / 2);
      write(context, label, 0, 0, { size: 15, bold: true, room: cells[0].height - 6 });
      context.restore();
    }
    const { lens } = this.rows[0].cells[0];
    paintAxes(context, lens, structure.packed.space ?? "xyz", 70, legendTop + 24);
    paintColourBar(context, scene, WIDTH / 2, legendTop);
    paintScaleBar(context, lens, this.choices.lengthUnit || "mesh units", WIDTH - 85, legendTop + 14);
  }

  /**
   * How many times longer arrows are drawn: a round number that suits the longest, times the exaggeration.
   * @returns {number} Zero if there are none.
   */
  stretch() {
    let longest = 0;
    for (const { arrows } of this.scene.rows.flatMap((row) => row.panels)) {
      for (let point = 0; arrows && point < this.structure.count; point++) {
        longest = Math.max(longest, Math.hypot(...vectorAt(arrows, point)));
      }
    }
    return longest && roundDown((0.2 * this.size) / longest) * this.choices.exaggeration;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Placed} cell
   * @param {number} vertex
   */
  mark(context, cell, vertex) {
    const [x, y] = project(cell, vectorAt(cell.panel.positions, vertex));
    const isHidden = !this.structure.isBare && dot(vectorAt(this.structure.normals, vertex), cell.lens.axes[2]) < -0.1;
    if (isHidden || !contains(cell, x, y)) return;
    context.beginPath();
    context.arc(x, y, 6, 0, 2 * Math.PI);
    for (const [colour, width] of /** @type {const} */ ([
      ["white", 4],
      [INK, 1.6],
    ])) {
      context.strokeStyle = colour;
      context.lineWidth = width;
      context.stroke();
    }
  }

  /**
   * The panel at a place, in the figure's pixels.
   * @param {number} x
   * @param {number} y
   * @returns {Placed | undefined}
   */
  cellAt(x, y) {
    return this.rows.flatMap((row) => row.cells).find((cell) => contains(cell, x, y));
  }

  /**
   * The vertex or point at a place.
   * @param {number} x
   * @param {number} y
   * @returns {number | null}
   */
  pick(x, y) {
    const cell = this.cellAt(x, y);
    if (!cell) return null;
    return this.structure.isBare ? pickPoint(cell, x, y) : pickVertex(cell, this.structure.faces, x, y);
  }
}

/** @type {(viewport: Viewport, x: number, y: number) => boolean} */
const contains = (box, x, y) => x >= box.x && x < box.x + box.width && y >= box.y && y < box.y + box.height;
