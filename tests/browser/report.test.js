// The report in a real browser, against the result files.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { after, before, test } from "node:test";

import { PNG } from "pngjs";

import {
  assertShows,
  launch,
  longshape,
  path,
  picture,
  readCsv,
  readSummary,
  readTable,
  readVertex,
  visit,
} from "./support.js";

/** @import {Browser, Page} from "playwright-core" */

/** What would end a script, a comment or an attribute, or start a template. */
const MARKUP = `</script><img src=x onerror=alert(1)><!--"'&amp;{{7*7}}`;
/** Places in the demo's figure: the middles of the panels of women in CTRL and in HIGH, and of men in HIGH. */
const [CTRL, HIGH, MEN_HIGH] = [
  { x: 152, y: 130 },
  { x: 878, y: 130 },
  { x: 878, y: 290 },
];

/** @type {Browser} */
let browser;

before(async () => {
  browser = await launch("--enable-unsafe-swiftshader");
  longshape("demo", "--device", "cpu");
  longshape(
    "simulate",
    "--out",
    "small",
    "--subjects",
    "160",
    "--vertices",
    "200",
    "--template",
    "putamen",
    "--template",
    "caudate",
  );
  const quoted = `"${MARKUP.replaceAll('"', '""')}"`;
  writeFileSync(path("small/markup.csv"), readFileSync(path("small/study.csv"), "utf8").replaceAll("HIGH", quoted));
});
after(() => browser.close());

/** @type {(page: Page) => Promise<PNG>} */
const pixels = async (page) => PNG.sync.read(Buffer.from((await picture(page)).split(",")[1], "base64"));

/** @type {(image: PNG, place: {x: number, y: number}) => number[]} */
const colourAt = ({ data, width }, { x, y }) => [...data.subarray(4 * (y * width + x)).subarray(0, 3)];

/** @type {(page: Page, position: {x: number, y: number}) => Promise<number>} */
async function clickVertex(page, position) {
  await page.click("canvas", { position });
  const text = await page.inputValue("#vertex");
  assert.notEqual(text, "", `nothing is drawn at ${JSON.stringify(position)}`);
  return Number(text);
}

/**
 * Asserts that the table of a vertex's change equals these meshes.
 * @param {Page} page
 * @param {string} folder
 * @param {{file: string, profile: Record<string, string>}[]} maps
 * @param {number} vertex
 */
async function assertChanges(page, folder, maps, vertex) {
  const shown = await readTable(page, "Profile");
  assert.equal(shown.size, maps.length);
  for (const { file, profile } of maps) {
    const label = Object.entries(profile).flatMap(([name, level]) => (name === "age" ? [] : `${name} = ${level}`));
    const [row, stored] = [shown.get(label.join(", ")), readVertex(path(folder, file), vertex)];
    assertShows(row?.Change, stored.change, 1e-7);
    assertShows(row?.Unshrunk, stored.change_reml, 1e-7);
  }
}

/**
 * Asserts that the tables of a vertex's tests equal the result files.
 * @param {Page} page
 * @param {string} folder
 * @param {string} structure
 * @param {number} vertex
 */
async function assertTests(page, folder, structure, vertex) {
  const headings = {
    estimate: "Estimate",
    std_error: "Std. error",
    t: "t",
    f: "F",
    p_value: "p",
    q_value: "q",
    p_fwe: "Family-wise p",
    p_tfce: "TFCE p",
  };
  for (const [file, kind, heading] of [
    ["tests.csv", "column", "Column"],
    ["term_tests.csv", "term", "Term"],
  ]) {
    const shown = await readTable(page, heading);
    const rows = readCsv(folder, file).filter(
      (row) => row.structure === structure && Number(row.vertex) === vertex && row[kind] !== "(Intercept)",
    );
    assert.equal(shown.size, rows.length);
    for (const row of rows) {
      for (const [name, title] of Object.entries(headings).filter(([name]) => row[name])) {
        assertShows(shown.get(row[kind])?.[title], row[name]);
      }
    }
  }
}

test("a clicked vertex shows the numbers of the result files", () =>
  visit(browser, "demo-shape", async (page) => {
    const vertex = await clickVertex(page, HIGH);
    await assertChanges(page, "demo-shape", readSummary("demo-shape").change_maps, vertex);
    await assertTests(page, "demo-shape", "putamen", vertex);
    const covariates = await readTable(page, "Covariate");
    for (const { term, reason } of readCsv("demo-shape/covariates.csv").slice(1)) {
      assert.equal(covariates.get(term)?.Outcome, reason);
    }
  }));

test("a contracting region is blue, in the colour of its mesh file", () =>
  visit(browser, "demo-shape", async (page) => {
    const image = await pixels(page);
    for (const [place, profile] of /** @type {const} */ ([
      [HIGH, "F_HIGH"],
      [MEN_HIGH, "M_HIGH"],
      [CTRL, "F_CTRL"],
    ])) {
      const stored = readVertex(path(`demo-shape/change/putamen_${profile}.ply`), await clickVertex(page, place));
      const [red, green, blue] = colourAt(image, place);
      assert.ok(stored.change < 0 && blue > green && green > red, `${profile}: ${[red, green, blue]}`);
      // Shading scales the three channels alike.
      assert.ok(Math.abs(red / blue - stored.red / stored.blue) < 0.05, `${profile}: ${[red, green, blue]}`);
    }
  }));

test("the slider, the play button and a drag move the shapes, and all panels turn together", () =>
  visit(browser, "demo-shape", async (page) => {
    // Within its panel, so that the title's new text does not count.
    const covered = async () => {
      const image = await pixels(page);
      const line = Array.from({ length: 236 }, (_, x) => colourAt(image, { x: HIGH.x - 118 + x, y: HIGH.y }));
      return line.filter(([red]) => red < 250).length;
    };
    const [atCentre, centre] = [await covered(), Number(await page.textContent("#time-value"))];
    await page.focus("#time");
    await page.keyboard.press("End");
    const [atEnd, end] = [await covered(), Number(await page.textContent("#time-value"))];
    await page.fill("#exaggeration", "2");
    assert.ok(end > centre + 20 && atEnd < atCentre && (await covered()) < atEnd);

    await page.click("#play");
    await page.waitForFunction((last) => Number(document.querySelector("#time-value")?.textContent) < last, end);
    await page.click("#play");

    const faced = await clickVertex(page, MEN_HIGH);
    await page.dragAndDrop("canvas", "canvas", {
      sourcePosition: CTRL,
      targetPosition: { x: CTRL.x + 314, y: CTRL.y },
    });
    const [first, second] = [faced, await clickVertex(page, MEN_HIGH)].map((vertex) =>
      readVertex(path("demo-shape/change/putamen_M_HIGH.ply"), vertex),
    );
    assert.ok(first.nx * second.nx + first.ny * second.ny + first.nz * second.nz < 0, "half a turn shows the far side");
  }));

test("another map is drawn from its own numbers, and a mask greys what is not significant", () =>
  visit(browser, "demo-shape", async (page) => {
    const change = await picture(page);
    await page.selectOption("#map", { label: "Unshrunk change" });
    assert.notEqual(await picture(page), change);

    await page.selectOption("#map", { label: "Effect of age:group" });
    const tests = readCsv("demo-shape/tests.csv").filter((row) => row.column === "age:groupLOW");
    const plain = await pixels(page);
    await page.selectOption("#mask", { label: "where q" });
    const masked = await pixels(page);
    const seen = new Set();
    // Across the first panel, which is that of LOW.
    for (const place of [70, 95, 150, 200, 240, 300].map((x) => ({ x, y: 180 }))) {
      const { estimate, t, q_value: q } = tests[await clickVertex(page, place)];
      const [[red, , blue], colour] = [colourAt(plain, place), colourAt(masked, place)];
      // A pixel blends three vertices, so only clear cases are judged.
      if (Math.abs(Number(t)) > 1.5) assert.equal(Math.sign(red - blue), Math.sign(Number(estimate)));
      if (Number(q) > 0.01 && Number(q) < 0.15) continue;
      const isGrey = new Set(colour).size === 1 && colour[0] < 180;
      assert.equal(isGrey, Number(q) > 0.05, `q is ${q}, and the colour ${colour}`);
      seen.add(isGrey);
    }
    assert.equal(seen.size, 2);
  }));

test("the view saves as a large PNG", () =>
  visit(browser, "demo-shape", async (page) => {
    const [download] = await Promise.all([page.waitForEvent("download"), page.click("#save")]);
    const image = PNG.sync.read(readFileSync(await download.path()));
    const [red, , blue] = colourAt(image, { x: 3 * HIGH.x, y: 3 * HIGH.y });
    assert.equal(download.suggestedFilename(), "putamen_Change.png");
    assert.ok(image.width === 3000 && blue > red + 40);
  }));

test("at another time, a curved trajectory of a second structure is that of `predict`", () => {
  const formula = "cbind(putamen, caudate) ~ age * group + I(age^2) + sex + (1 | subject)";
  longshape("fit", "small/study.csv", formula, "--select", "none", "--tfce", "--out", "curved");
  return visit(browser, "curved", async (page) => {
    await page.selectOption("#structure", { label: "caudate" });
    await page.fill("#time", "3");
    await page.fill("#vertex", "17");
    const age = await page.textContent("#time-value");
    longshape("predict", "curved", "--at", `age=${age}`, "--at", "group=CTRL,LOW,MED,HIGH", "--out", "frames");
    const maps = ["CTRL", "LOW", "MED", "HIGH"].map((group) => ({
      file: `caudate_${group}_0000.ply`,
      profile: { group },
    }));
    await assertChanges(page, "frames", maps, 17);
    await assertTests(page, "curved", "caudate", 17);
  });
});

test("particles are points that can be clicked, or lie on a surface if there is one", async () => {
  const scans = readCsv("small/study.csv").map(({ subject, age, sex, putamen }, scan) => {
    const points = Array.from({ length: 50 }, (_, point) => readVertex(path("small", putamen), 4 * point));
    writeFileSync(path(`small/${scan}.particles`), points.map(({ x, y, z }) => `${x} ${y} ${z}\n`).join(""));
    return `${subject},${age},${sex},${scan}.particles\n`;
  });
  writeFileSync(path("small/particles.csv"), ["subject,age,sex,points\n", ...scans].join(""));
  const fit = ["fit", "small/particles.csv", "points ~ age * sex + (1 | subject)"];
  longshape(...fit, "--out", "bare");
  await visit(browser, "bare", async (page) => {
    const image = await pixels(page);
    const places = Array.from({ length: 1000 * 200 }, (_, at) => ({ x: at % 1000, y: 70 + Math.floor(at / 1000) }));
    const blue =
      places.find((place) => colourAt(image, place)[2] > colourAt(image, place)[0] + 60) ??
      assert.fail("no point is blue");
    await assertChanges(page, "bare", readSummary("bare").change_maps, await clickVertex(page, blue));
  });
  longshape(...fit, "--surface", `small/${readCsv("small/study.csv")[0].putamen}`, "--out", "clad");
  await visit(browser, "clad", async (page) => {
    await page.fill("#vertex", "123");
    await assertChanges(page, "clad", readSummary("clad").change_maps, 123);
    const particle = (await page.textContent("#inspector"))?.match(/nearest particle, (\d+)/)?.[1];
    await assertTests(page, "clad", "points", Number(particle));
  });
});

test("the growth demo shows its parameters and each saved figure", () => {
  longshape("demo", "growth");
  return visit(browser, "demo-growth", async (page) => {
    const shown = await readTable(page, "Population");
    for (const { feature, parameter, estimate, std_error: error } of readCsv("demo-growth/parameters.csv")) {
      assertShows(shown.get(`${feature}.${parameter}`)?.estimate, estimate);
      assertShows(shown.get(`${feature}.${parameter}`)?.["std. error"], error);
    }
    const images = await page.$$eval("img", (all) =>
      all.filter((image) => image.naturalWidth > 0).map((image) => image.src),
    );
    const files = readdirSync(path("demo-growth/figures")).map((name) =>
      readFileSync(path("demo-growth/figures", name), "base64"),
    );
    assert.equal(files.length, 6);
    assert.ok(images.length === 6 && images.every((address) => files.includes(address.split(",")[1])));
  });
});

test("markup in a level shows as text, for shapes, numbers and rankings", async () => {
  for (const [verb, response] of [
    ["fit", "putamen"],
    ["fit", "volume(putamen)"],
    ["compare", "volume(putamen)"],
  ]) {
    longshape(verb, "small/markup.csv", `${response} ~ age * group + (1 | subject)`, "--out", "markup", "--force");
    await visit(browser, "markup", async (page) => {
      assert.ok((await readTable(page, "group")).has(MARKUP));
      const widths = await page.$$eval("img", (all) => all.map((image) => image.naturalWidth));
      assert.ok(widths.length === (await page.locator("figure img").count()) && !widths.includes(0));
      if (response !== "putamen") return;
      await page.fill("#vertex", "0");
      assert.ok((await readTable(page, "Profile")).has(`group = ${MARKUP}`));
    });
  }
});

test("without WebGL the page says so, and the rest of it works", async (context) => {
  const plain = await launch("--disable-3d-apis");
  context.after(() => plain.close());
  await visit(plain, "demo-shape", async (page) => {
    assert.ok(
      (await page.isVisible("#no-webgl")) && (await page.isVisible("#methods")) && (await page.isHidden("canvas")),
    );
    assert.equal((await readTable(page, "Map")).size, 8);
    await page.fill("#vertex", "7");
    await assertChanges(page, "demo-shape", readSummary("demo-shape").change_maps, 7);
  });
});
