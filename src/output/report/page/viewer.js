// The viewer's controls. They hold all its state but the camera.

import { Camera, dot, views } from "report/camera.js";
import { fill, find, make } from "report/dom.js";
import { Figure, WIDTH, painter } from "report/figure.js";
import { inspect } from "report/inspector.js";
import { offers } from "report/maps.js";
import { Structure, study } from "report/study.js";

/**
 * @import {Choices} from "report/maps.js"
 * @import {Statistic} from "report/study.js"
 */

/** A saved picture is 3,000 pixels wide: over 400 to the inch across a page. */
const SAVED_DENSITY = 3;
/** How long one pass through time takes, in milliseconds. */
const PASS = 5000;

/** @type {(id: string) => HTMLSelectElement} */
const menu = (id) => find(id, HTMLSelectElement);
/** @type {(id: string) => HTMLInputElement} */
const input = (id) => find(id, HTMLInputElement);
/** @type {(id: string) => HTMLElement} */
const part = (id) => find(id, HTMLElement);

const canvas = find("figure", HTMLCanvasElement);
const stops = study.time?.labels ?? [];
const masks = /** @type {[Statistic, string][]} */ ([
  ["q_value", "q"],
  ["p_fwe", "family-wise p"],
  ["p_tfce", "TFCE p"],
]).filter(([name]) => study.tests.some((test) => test.statistics[name]));

let structure = new Structure(study.structures[0]);
let maps = offers(structure);
let camera = new Camera(structure, views(structure)[0].near);
setUpControls();
let [choices, scene] = compose();
let figure = new Figure(scene, structure, camera, choices);
/** The requests for the next frame of a drawing and of the film; 0 if there is none. */
let [drawing, playing] = [0, 0];
listen();
update();

function setUpControls() {
  fill(
    menu("structure"),
    study.structures.map(({ name }) => ({ label: name })),
  );
  fill(menu("mask"), [{ label: "everything" }, ...masks.map(([, label]) => ({ label: `where ${label}` }))]);
  const tests = study.tests.map(({ name, statistics }) => ({ label: name, group: statistics.f ? "Terms" : "Columns" }));
  fill(menu("mask-test"), tests, study.firstMask ?? 0);
  input("level").value = String(study.level);
  input("time").max = String(Math.max(stops.length - 1, 0));
  input("time").value = String(study.time?.centre ?? 0);
  part("time-name").textContent = study.time?.name ?? "";
  // Files name no units, but a column is often called after its own, and anatomical spaces are in millimetres.
  input("time-unit").value =
    study.time?.name.toLowerCase().match(/(?:^|[^a-z]|age)(year|month|week|day|hour)s?\b/)?.[1] ?? "";
  input("length-unit").value = study.structures.every(({ space }) => space) ? "mm" : "";
  part("structure-control").hidden = study.structures.length === 1;
  part("time-unit-control").hidden = !study.time;
  part("viewer-body").hidden = false;
  offerMaps(study.time ? undefined : maps.find(({ effect }) => effect === study.effects[study.firstEffect])?.label);
}

/**
 * Fills the controls that depend on the structure.
 * @param {string | undefined} wanted The map to choose, if the structure has it.
 */
function offerMaps(wanted) {
  fill(
    menu("map"),
    maps,
    Math.max(
      maps.findIndex(({ label }) => label === wanted),
      0,
    ),
  );
  fill(menu("view"), views(structure));
  input("vertex").max = String(structure.count - 1);
  input("vertex").value = "";
}

/** @returns {[Choices, import("report/maps.js").Scene]} */
function compose() {
  const map = maps[Number(menu("map").value)];
  const mask = structure.packed.tested === null ? undefined : masks[Number(menu("mask").value) - 1];
  /** @type {Choices} */
  const chosen = {
    stop: input("time").valueAsNumber,
    exaggeration: input("exaggeration").valueAsNumber,
    mask: mask ? { statistic: mask[0], name: mask[1], level: input("level").valueAsNumber || 0 } : null,
    maskTest: study.tests[Number(menu("mask-test").value)],
    lengthUnit: input("length-unit").value.trim(),
    timeUnit: input("time-unit").value.trim(),
  };
  const [made, limit] = [map.scene(chosen), input("limit").valueAsNumber];
  return [chosen, limit > 0 ? { ...made, limit } : made];
}

/** @returns {number | null} */
function chosenVertex() {
  return input("vertex").value && input("vertex").validity.valid ? input("vertex").valueAsNumber : null;
}

/** Brings everything in line with the controls. */
function update() {
  [choices, scene] = compose();
  const [map, vertex] = [maps[Number(menu("map").value)], chosenVertex()];
  const isMoving = map.isTimed && stops.length > 1;
  part("time-control").hidden = !isMoving;
  part("exaggeration-control").hidden = !isMoving && !structure.isBare;
  part("mask-control").hidden = structure.packed.tested === null || masks.length === 0;
  part("level-control").hidden = !choices.mask;
  part("mask-test-control").hidden = !choices.mask || !map.isTimed;
  part("no-webgl").hidden = structure.isBare || painter !== null;
  canvas.hidden = part("save").hidden = !part("no-webgl").hidden;
  part("time-value").textContent = stops[choices.stop] ?? "";
  part("exaggeration-value").textContent = `×${choices.exaggeration}`;
  const hint = `Drag to turn, with Shift to move; click a ${structure.isBare ? "point" : "vertex"} for its numbers.`;
  part("caption").replaceChildren(
    make("strong", [`${map.label}.`]),
    ` ${[scene.caption, ...study.notes, hint].join(" ")}`,
  );
  part("inspector").replaceChildren(...(vertex === null ? [] : inspect(structure, vertex, choices.stop)));
  if (!isMoving) pause();
  redraw();
}

/** Draws once in the next frame, however often it is called. */
function redraw() {
  camera.zoom = 2 ** input("zoom").valueAsNumber;
  figure = new Figure(scene, structure, camera, choices);
  drawing ||= requestAnimationFrame(() => {
    drawing = 0;
    figure.paint(canvas, Math.max((canvas.clientWidth * devicePixelRatio) / WIDTH, 1), chosenVertex());
  });
}

function resetView() {
  camera = new Camera(structure, views(structure)[Math.max(menu("view").selectedIndex, 0)].near);
  input("zoom").value = "0";
}

function pause() {
  cancelAnimationFrame(playing);
  playing = 0;
  part("play").textContent = "Play";
}

function play() {
  const start = performance.now() - (PASS * (choices.stop + 0.5)) / stops.length;
  /** @param {number} now */
  const advance = (now) => {
    const stop = Math.floor((stops.length * (now - start)) / PASS) % stops.length;
    playing = requestAnimationFrame(advance);
    if (stop === choices.stop) return;
    input("time").value = String(stop);
    update();
  };
  playing = requestAnimationFrame(advance);
  part("play").textContent = "Pause";
}

function save() {
  const picture = make("canvas", []);
  figure.paint(picture, SAVED_DENSITY, null);
  const name = `${structure.packed.name} ${maps[Number(menu("map").value)].label}`.replace(/[^\p{L}\p{N}]+/gu, "_");
  Object.assign(make("a", []), { download: `${name}.png`, href: picture.toDataURL() }).click();
}

function listen() {
  // These run before the update below, to which their events bubble.
  menu("structure").addEventListener("input", () => {
    const wanted = maps[Number(menu("map").value)].label;
    structure = new Structure(study.structures[Number(menu("structure").value)]);
    maps = offers(structure);
    offerMaps(wanted);
    resetView();
  });
  menu("map").addEventListener("input", () => (input("limit").value = ""));
  menu("view").addEventListener("input", resetView);
  input("time").addEventListener("input", pause);
  part("viewer").addEventListener("input", update);

  part("play").addEventListener("click", () => (playing ? pause() : play()));
  part("save").addEventListener("click", save);
  addEventListener("resize", redraw);
  canvas.addEventListener("pointerdown", drag);
  canvas.addEventListener("keydown", (event) => {
    const [across, down] = [
      ["ArrowLeft", "ArrowRight"],
      ["ArrowUp", "ArrowDown"],
    ].map(([less, more]) => Number(event.key === more) - Number(event.key === less));
    if (!across && !down) return;
    event.preventDefault();
    turn((across * Math.PI) / 12, (down * Math.PI) / 12);
  });
}

/**
 * @param {number} rightward
 * @param {number} downward
 */
function turn(rightward, downward) {
  camera.turn(rightward, downward);
  // No view of the menu is the current one now, so each can be chosen again.
  menu("view").selectedIndex = -1;
  redraw();
}

/**
 * Follows a pointer until it is lifted. If it has hardly moved, that is a click.
 * @param {PointerEvent} first
 */
function drag(first) {
  if (first.button !== 0) return;
  /** @type {(event: PointerEvent) => number[]} */
  const place = (event) => [event.offsetX, event.offsetY].map((offset) => (offset * WIDTH) / canvas.clientWidth);
  let [x, y] = place(first);
  let isClick = true;
  const { lens } = figure.cellAt(x, y) ?? figure.rows[0].cells[0];
  // Seen from behind, the shape's right is the screen's left, and it tips the other way.
  const side = Math.sign(dot(lens.axes[2], camera.axes[2]));
  canvas.setPointerCapture(first.pointerId);
  canvas.onpointermove = (event) => {
    const [across, down] = [place(event)[0] - x, place(event)[1] - y];
    isClick &&= Math.hypot(across, down) < 3;
    if (isClick) return;
    [x, y] = place(event);
    if (event.shiftKey) camera.move((side * across) / lens.scale, down / lens.scale);
    else turn(across / 100, (side * down) / 100);
    redraw();
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = null;
    if (!isClick || event.type !== "pointerup") return;
    input("vertex").value = String(figure.pick(x, y) ?? "");
    update();
  };
}
