/** Puts the script and style that are built from web/ into one HTML document. */
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { Report } from './report.js';

export interface Page {
  html: string;
  /** Allows the page's own script and style, and nothing else. The document carries it too. */
  contentSecurityPolicy: string;
}

const built = (name: string): Promise<string> => readFile(new URL(`../page/${name}`, import.meta.url), 'utf8');
const digest = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** With a report, the page stands alone. Without one it holds no data, and asks the scheduler that served it. */
export async function renderPage(report?: Report): Promise<Page> {
  const [script, style] = await Promise.all([built('main.js'), built('main.css')]);
  const contentSecurityPolicy = [
    "default-src 'none'",
    `script-src ${digest(script)}`,
    `style-src ${digest(style)}`,
    'img-src data:',
    `connect-src ${report ? "'none'" : "'self'"}`,
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
  ].join('; ');
  // Only a `<` can end a script element or change how it is parsed.
  const json = JSON.stringify(report ?? null).replaceAll('<', '\\u003c');
  const html = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${contentSecurityPolicy}">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Stepwell</title>
<link rel="icon" href="data:,">
<style>${style}</style>
</head>
<body>
<noscript>This page needs JavaScript. "stepwell explain" gives the same answer in a terminal.</noscript>
<div id="page"></div>
<script id="report" type="application/json">${json}</script>
<script>${script}</script>
</body>
</html>
`;
  return { html, contentSecurityPolicy };
}
