/** Headless Chromium: the one on PATH, or STEPWELL_CHROMIUM. */
import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';

export function launchBrowser() {
  return chromium.launch({
    executablePath: process.env.STEPWELL_CHROMIUM || execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim(),
    // Playwright's own flags already turn off background networking, component updates and sync.
    args: [
      '--disable-gpu',
      '--disable-lcd-text',
      '--disable-quic',
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  });
}

/** A new tab at `url`, with the requests that it makes and whatever goes wrong in it, a blocked resource included. */
export async function openTab(browser, url, options) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  page.setDefaultTimeout(60_000);
  const tab = { page, requests: [], faults: [] };
  page.on('request', (request) => tab.requests.push(request.url()));
  page.on('pageerror', (error) => tab.faults.push(error.stack));
  page.on('console', (message) => message.type() === 'error' && tab.faults.push(message.text()));
  await page.goto(url);
  return tab;
}
