// Surfaces in WebGL. One context draws a row of panels at a time, so any number of them can be shown.

import { project, vectorAt } from "report/camera.js";

/**
 * @import {Viewport} from "report/camera.js"
 * @import {Panel, Scene} from "report/maps.js"
 */

/** The colour of masked vertices, before shading. */
export const MASK_GREY = 176;

const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 paint; // The place on the colour scale, and 0 if masked.
uniform mat3 axes;
uniform vec3 centre, scale;
out vec3 facing;
out vec2 painted;
void main() {
  gl_Position = vec4(((position - centre) * axes) * scale, 1.0);
  facing = normal * axes;
  painted = vec2(paint.x * paint.y, paint.y);
}`;

// The light is white and never brightens a colour, so that what faces the viewer matches the colour bar.
const FRAGMENT_SHADER = `#version 300 es
precision highp float;
uniform sampler2D colours;
in vec3 facing;
in vec2 painted;
out vec4 colour;
void main() {
  float steps = float(textureSize(colours, 0).x);
  float place = clamp(painted.x / max(painted.y, 0.5), 0.0, 1.0);
  vec3 mapped = texture(colours, vec2((0.5 + place * (steps - 1.0)) / steps, 0.5)).rgb;
  vec3 n = normalize(gl_FrontFacing ? facing : -facing);
  float lit = max(dot(n, normalize(vec3(-0.3, 0.45, 0.85))), 0.0);
  float light = 0.5 + 0.24 * lit + 0.24 * sqrt(abs(n.z));
  colour = vec4(light * (painted.y < 0.5 ? vec3(${MASK_GREY}.0 / 255.0) : mapped), 1.0);
}`;

/**
 * A value's place on the scene's colour scale, from 0 to 1 unless it lies beyond the limit.
 * @param {Scene} scene
 * @param {number} value
 * @returns {number}
 */
export function placeOnScale({ signed, limit }, value) {
  const share = value / (limit || 1);
  return signed ? 0.5 + share / 2 : share;
}

/**
 * Area-weighted unit normals.
 * @param {Float32Array} p
 * @param {Uint32Array} faces
 * @returns {Float32Array}
 */
function vertexNormals(p, faces) {
  const normals = new Float32Array(p.length);
  for (let face = 0; face < faces.length; face += 3) {
    const a = 3 * faces[face];
    const b = 3 * faces[face + 1];
    const c = 3 * faces[face + 2];
    for (let axis = 0; axis < 3; axis++) {
      const u = (axis + 1) % 3;
      const v = (axis + 2) % 3;
      const part = (p[b + u] - p[a + u]) * (p[c + v] - p[a + v]) - (p[b + v] - p[a + v]) * (p[c + u] - p[a + u]);
      normals[a + axis] += part;
      normals[b + axis] += part;
      normals[c + axis] += part;
    }
  }
  for (let at = 0; at < normals.length; at += 3) {
    const length = Math.sqrt(normals[at] ** 2 + normals[at + 1] ** 2 + normals[at + 2] ** 2) || 1;
    for (let axis = 0; axis < 3; axis++) normals[at + axis] /= length;
  }
  return normals;
}

export class SurfacePainter {
  /** @returns {SurfacePainter | null} Nothing without WebGL 2. */
  static create() {
    const gl = document.createElement("canvas").getContext("webgl2");
    return gl && new SurfacePainter(gl);
  }

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.gl = gl;
    this.program = gl.createProgram();
    for (const [kind, source] of /** @type {const} */ ([
      [gl.VERTEX_SHADER, VERTEX_SHADER],
      [gl.FRAGMENT_SHADER, FRAGMENT_SHADER],
    ])) {
      const shader = /** @type {WebGLShader} */ (gl.createShader(kind));
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    this.buffers = [3, 3, 2].map((width, location) => {
      const buffer = gl.createBuffer();
      gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, width, gl.FLOAT, false, 0, 0);
      return buffer;
    });
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_S, gl.CLAMP_TO_EDGE);
    gl.enable(gl.DEPTH_TEST);
  }

  /**
   * Draws panels of one size that stand side by side.
   * @param {CanvasRenderingContext2D} context
   * @param {Scene} scene
   * @param {Uint32Array} faces
   * @param {(Viewport & {panel: Panel})[]} row
   */
  paint(context, scene, faces, row) {
    const { gl } = this;
    const [first, density] = [row[0], context.getTransform().a];
    const [width, height] = [first.width, first.height].map((length) => Math.ceil(length * density));
    if (gl.canvas.width !== width * row.length) gl.canvas.width = width * row.length;
    if (gl.canvas.height !== height) gl.canvas.height = height;
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    const colours = Uint8Array.from(scene.colours.flat());
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGB, scene.colours.length, 1, 0, gl.RGB, gl.UNSIGNED_BYTE, colours);
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, faces, gl.STREAM_DRAW);

    for (const [index, { panel, lens }] of row.entries()) {
      const paint = new Float32Array(2 * panel.values.length);
      panel.values.forEach((value, vertex) => {
        if (!Number.isFinite(value)) return;
        paint[2 * vertex] = placeOnScale(scene, value);
        paint[2 * vertex + 1] = 1;
      });
      panel.shading ??= vertexNormals(panel.positions, faces);
      for (const [location, values] of [panel.positions, panel.shading, paint].entries()) {
        gl.bindBuffer(gl.ARRAY_BUFFER, this.buffers[location]);
        gl.bufferData(gl.ARRAY_BUFFER, values, gl.STREAM_DRAW);
      }
      const scale = [(2 * lens.scale) / first.width, (2 * lens.scale) / first.height, -1 / lens.depth];
      gl.uniformMatrix3fv(gl.getUniformLocation(this.program, "axes"), false, lens.axes.flat());
      gl.uniform3fv(gl.getUniformLocation(this.program, "centre"), lens.centre);
      gl.uniform3fv(gl.getUniformLocation(this.program, "scale"), scale);
      gl.viewport(index * width, 0, width, height);
      gl.drawElements(gl.TRIANGLES, faces.length, gl.UNSIGNED_INT, 0);
    }
    context.drawImage(gl.canvas, first.x, first.y, first.width * row.length, first.height);
  }
}

/**
 * The nearest corner of the foremost triangle under a place on the canvas.
 * @param {Viewport & {panel: Panel}} viewport
 * @param {Uint32Array} faces
 * @param {number} x
 * @param {number} y
 * @returns {number | null}
 */
export function pickVertex(viewport, faces, x, y) {
  const { positions, values } = viewport.panel;
  const seen = Array.from(values, (_, vertex) => project(viewport, vectorAt(positions, vertex)));
  /** @type {(a: number, b: number) => number} */
  const area = (a, b) => (seen[a][0] - x) * (seen[b][1] - y) - (seen[a][1] - y) * (seen[b][0] - x);
  /** @type {number | null} */
  let found = null;
  let nearest = -Infinity;
  for (let face = 0; face < faces.length; face += 3) {
    const [a, b, c] = faces.subarray(face, face + 3);
    const areas = [area(b, c), area(c, a), area(a, b)];
    const shares = areas.map((part) => part / (areas[0] + areas[1] + areas[2]));
    const nearness = shares[0] * seen[a][2] + shares[1] * seen[b][2] + shares[2] * seen[c][2];
    if (Math.min(...shares) >= 0 && nearness > nearest) {
      [found, nearest] = [faces[face + shares.indexOf(Math.max(...shares))], nearness];
    }
  }
  return found;
}
