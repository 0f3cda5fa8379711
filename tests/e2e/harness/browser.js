// Drives Chromium for browser.py. Each line of input is [ACTION, ARGUMENT...] in JSON, and is
// answered with {"result": ...} or {"error": "..."}.

import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: ["--disable-gpu", "--disable-quic", "--no-proxy-server"],
});
let page;
let complaints = [];
let requests = [];

const actions = {
  async start(options) {
    await page?.context().close();
    const context = await browser.newContext({
      viewport: { width: 1360, height: 900 },
      ...options,
    });
    context.setDefaultTimeout(60_000);
    page = await context.newPage();
    [complaints, requests] = [[], []];
    page.on("pageerror", (error) => complaints.push(String(error)));
    page.on("request", (request) => requests.push(request.url()));
    page.on("console", (message) => {
      // The page itself deals with a call that is refused.
      const expected = message.location().url.includes("/console/api/");
      if (message.type() === "error" && !expected) complaints.push(message.text());
    });
  },
  open: async (url) => (await page.goto(url))?.status(),
  reload: async () => (await page.reload()).status(),
  text: (selector) => page.locator(selector).allTextContents(),
  click: (selector, options) => page.locator(selector).first().click(options),
  press: (key) => page.keyboard.press(key),
  type: (text) => page.keyboard.type(text),
  evaluate: (expression) => page.evaluate(expression),
  emulate: (media) => page.emulateMedia(media),
  screenshot: async (options) => (await page.screenshot(options)).length,
  complaints: () => complaints,
  requests: () => requests,
};

for await (const line of createInterface({ input: process.stdin })) {
  const [action, ...values] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ result: (await actions[action](...values)) ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
await browser.close();
