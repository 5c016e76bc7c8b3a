// Runs longshape, reads its result files, and opens its pages.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { parse } from "csv-parse/sync";
import { HtmlValidate } from "html-validate";
import { chromium } from "playwright-core";

/** @import {Browser, Page} from "playwright-core" */

const scratch = mkdtempSync(join(tmpdir(), "longshape-page-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

/** @type {(...parts: string[]) => string} */
export const path = (...parts) => join(scratch, ...parts);

/** @param {string[]} words */
export function longshape(...words) {
  execFileSync(process.env.LONGSHAPE ?? "longshape", words, { cwd: scratch, stdio: "pipe" });
}

/** @type {(...parts: string[]) => Record<string, string>[]} */
export const readCsv = (...parts) => parse(readFileSync(path(...parts)), { columns: true, bom: true });

/** @type {(folder: string) => any} */
export const readSummary = (folder) => JSON.parse(readFileSync(path(folder, "summary.json"), "utf8"));

/**
 * One vertex's properties in a binary PLY file.
 * @param {string} file
 * @param {number} vertex
 * @returns {Record<string, number>}
 */
export function readVertex(file, vertex) {
  const bytes = readFileSync(file);
  const body = bytes.indexOf("end_header\n") + "end_header\n".length;
  const properties = [...bytes.toString("latin1", 0, body).matchAll(/^property (uchar|float|double) (\w+)$/gm)];
  /** @type {Record<string, [number, (at: number) => number]>} */
  const types = { uchar: [1, bytes.readUInt8], float: [4, bytes.readFloatLE], double: [8, bytes.readDoubleLE] };
  let at = body + vertex * properties.reduce((size, [, type]) => size + types[type][0], 0);
  /** @type {Record<string, number>} */
  const values = {};
  for (const [, type, name] of properties) {
    values[name] = types[type][1].call(bytes, at);
    at += types[type][0];
  }
  return values;
}

/**
 * @param {string[]} args
 * @returns {Promise<Browser>}
 */
export function launch(...args) {
  return chromium.launch({ executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(), args });
}

const linter = new HtmlValidate({
  extends: ["html-validate:recommended"],
  // A title holds users' names, of any length.
  rules: { "long-title": "off" },
});

/**
 * Opens a result's page from disk, and lets `use` work on it. It must be valid HTML, log no error, raise no dialog,
 * and ask for nothing but itself.
 * @param {Browser} browser
 * @param {string} folder
 * @param {(page: Page) => Promise<void>} use
 */
export async function visit(browser, folder, use) {
  const file = path(folder, "report.html");
  const { results } = await linter.validateString(readFileSync(file, "utf8"));
  const faults = results.flatMap(({ messages }) => messages.map(({ line, message }) => `line ${line}: ${message}`));
  const page = await browser.newPage({ viewport: { width: 1056, height: 1000 } });
  const address = pathToFileURL(file).href;
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on(
    "request",
    (request) => request.url() === address || request.url().startsWith("data:") || faults.push(request.url()),
  );
  await page.goto(address);
  assert.deepEqual(faults, []);
  await use(page);
  await page.close();
  assert.deepEqual(faults, []);
}

/**
 * The rows of the table whose first heading starts so, by their first cell and then by heading.
 * @param {Page} page
 * @param {string} heading
 * @returns {Promise<Map<string, Record<string, string>>>}
 */
export async function readTable(page, heading) {
  const tables = await page.$$eval("table", (all) =>
    all.map((table) => [...table.rows].map((row) => [...row.cells].map((cell) => cell.textContent ?? ""))),
  );
  const [header, ...rows] = tables.find(([[first]]) => first.startsWith(heading)) ?? assert.fail(`no table ${heading}`);
  return new Map(rows.map((row) => [row[0], Object.fromEntries(header.map((name, column) => [name, row[column]]))]));
}

/**
 * Asserts that `text` is `value` to four significant digits.
 * @param {string | undefined} text
 * @param {number | string} value
 * @param {number} [rounding] The error of the sums behind it, which are in single precision.
 */
export function assertShows(text, value, rounding = 0) {
  const exact = Number(value);
  const halfDigit = 0.5005 * 10 ** (Math.floor(Math.log10(Math.abs(exact))) - 3);
  const shown = Number(text?.replace("−", "-").replace("<", ""));
  const isRight = text?.startsWith("<") ? exact < shown : Math.abs(shown - exact) <= halfDigit + rounding;
  assert.ok(isRight, `the page shows ${text} for ${value}`);
}

/**
 * The viewer's pixels once it has drawn, as a PNG in a data address.
 * @param {Page} page
 * @returns {Promise<string>}
 */
export function picture(page) {
  return page.$eval("canvas", async (canvas) => {
    await new Promise(requestAnimationFrame);
    return canvas.toDataURL();
  });
}
